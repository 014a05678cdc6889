"""Answers served, by hour and `DIMENSIONS`. The counts stay when their traces go."""

from collections.abc import Iterable, Iterator

import msgspec

from otel_feedback.service.summaries.summary import Summary
from otel_feedback.store.base import Reader, Transaction

HOUR_MS = 3_600_000

_SPACE = "answers"
_DIGITS = 7  # of an hour, so that keys sort by time
_NOTES_AT_ONCE = 10_000


class Counts(dict[str, tuple[int, int]]):
    """Answers, and how many of them are rated, by their note's key."""

    def add(self, key: str, answers: int, rated: int) -> None:
        before = self.get(key, (0, 0))
        self[key] = before[0] + answers, before[1] + rated

    def add_summaries(self, summaries: Iterable[Summary], sign: int) -> None:
        for summary in summaries:
            for answer in summary.answers:
                key = _hour_text(answer.start_ms // HOUR_MS) + msgspec.json.encode(answer.dimensions).decode()
                self.add(key, sign, sign * answer.is_rated)

    def add_to_stored(self, tx: Transaction) -> None:
        totals = Counts({key: change for key, change in self.items() if any(change)})
        for key, note in tx.notes(_SPACE, totals).items():
            totals.add(key, *_decode(note))
        tx.put_notes(_SPACE, {key: b"%d %d" % total for key, total in totals.items()})


def stored_counts(reader: Reader, first_hour: int, last_hour: int) -> Iterator[tuple[str, tuple[int, int]]]:
    """Those of these hours, and perhaps some later ones."""
    after = _hour_text(first_hour)
    while True:
        page = reader.scan_notes(_SPACE, after, _NOTES_AT_ONCE)
        yield from ((key, _decode(note)) for key, note in page.items())
        if len(page) < _NOTES_AT_ONCE or int((after := max(page))[:_DIGITS]) > last_hour:
            return


def read_key(key: str) -> tuple[int, list[str | None]]:
    """Its hour, counted from 1970, and its dimensions."""
    return int(key[:_DIGITS]), msgspec.json.decode(key[_DIGITS:])


def _hour_text(hour: int) -> str:
    return f"{hour:0{_DIGITS}}"


def _decode(note: bytes) -> tuple[int, int]:
    answers, rated = map(int, note.split())
    return answers, rated
