"""The application and its users, who keep to a timetable however the server answers."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from random import Random
from threading import Event

from benchmarks.ours import Ours
from benchmarks.real.traffic import TURNS, Traffic, place
from benchmarks.real.work import requests
from benchmarks.workload import AGENTS, Record
from tests.themes.comments import SUBJECTS, UNRELATED

ANSWERS_A_VOTE = 20
_EXPORT_DELAY_S, _VOTE_DELAY_S = 3, 8  # after an answer begins
_OPENINGS = ("", "", "Hmm. ", "Honestly: ", "Again! ", "Hi, ", "Not sure who reads this. ", "For the record, ")
_ENDINGS = ("", " (ticket {})", ", order {}", ". My reference is {}.", " - case {}")


class Senders:
    def __init__(self, ours: Ours, traffic: Traffic) -> None:
        """It starts the traffic's clock."""
        self._ours, self._traffic, self._began = ours, traffic, time.monotonic()
        traffic.start_ms = time.time_ns() // 10**6
        self.stopping, self._rng = Event(), Random(traffic.workload.seed)
        firsts = range(0, traffic.size - ANSWERS_A_VOTE + 1, ANSWERS_A_VOTE)
        self.rated = {first + self._rng.randrange(ANSWERS_A_VOTE) for first in firsts}
        self.votes: dict[str, int] = {}  # the answer of each that was acknowledged
        self.comments = 0
        self.late_s: deque[float] = deque()  # for each request, from when it was due until it was acknowledged
        self.prunable: deque[tuple[float, str]] = deque()  # when each of a sample of such traces arrived, and its id

    def send_traces(self) -> None:
        traffic = self._traffic
        with self._ours.exporting() as export:

            def send(batch: int) -> None:
                for signal, request in requests([traffic.batch(batch)]):
                    export(signal, request)
                # A rated turn keeps those before it, so only a thread's last is sure to go.
                numbers = (n for n in traffic.numbers(batch) if place(n)[1] == TURNS - 1 and n not in self.rated)
                if (number := next(numbers, None)) is not None:
                    self.prunable.append((time.monotonic(), traffic.trace_id(number)))

            batches = range(traffic.batch_count)
            self._keep_to(((traffic.numbers(b).stop / traffic.per_second + _EXPORT_DELAY_S, b) for b in batches), send)

    def send_votes(self) -> None:
        """One at a time. One in ten comes before its trace."""

        def send(number: int) -> None:
            vote = self._vote(number)
            self._ours.create([vote])
            self.votes[vote["feedbackId"]] = number
            self.comments += "comment" in vote

        delays = {number: _VOTE_DELAY_S * (self._rng.random() > 0.1) for number in sorted(self.rated)}
        self._keep_to(sorted((n / self._traffic.per_second + delay, n) for n, delay in delays.items()), send)

    def _vote(self, number: int) -> Record:
        """One agent goes wrong for the last third of the run, which gives the alert rule something to find."""
        [vote], rng = self._traffic.votes([number]), self._rng
        vote["timestamp"] = time.time_ns() // 10**6
        if 3 * number > 2 * self._traffic.size and self._traffic.answer(number).agent == AGENTS[0]:
            vote["value"] = -1
        if rng.random() < (0.7 if vote["value"] < 0 else 0.15):
            subject = rng.choice([*SUBJECTS.values(), UNRELATED]) if vote["value"] < 0 else SUBJECTS["thanks"]
            vote["comment"] = rng.choice(_OPENINGS) + rng.choice(subject) + rng.choice(_ENDINGS).format(number)
        return vote

    def _keep_to(self, timetable: Iterable[tuple[float, int]], send: Callable[[int], None]) -> None:
        for due_s, item in timetable:
            if self.stopping.wait(self._began + due_s - time.monotonic()):
                return
            send(item)
            self.late_s.append(time.monotonic() - self._began - due_s)
