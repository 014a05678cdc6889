"""Answers served: how many there were and how many are rated, and a random sample of the unrated ones."""

import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from otel_feedback.errors import InvalidInput, Unavailable
from otel_feedback.model.answers import (
    AnswerBreakdown,
    AnswerGroup,
    AnswerSample,
    AnswersRequest,
    SampledAnswer,
    SampleRequest,
)
from otel_feedback.model.filters import During, Equals, parse_filter
from otel_feedback.model.limits import MAX_GROUPS
from otel_feedback.model.record import FIELDS
from otel_feedback.model.times import iso_ms
from otel_feedback.service.core import Core
from otel_feedback.service.summaries.counts import HOUR_MS, Counts, read_key, stored_counts
from otel_feedback.service.summaries.follower import Update, stored_position
from otel_feedback.service.summaries.summary import DIMENSIONS, Summary, decode_summary
from otel_feedback.store.base import Reader
from otel_feedback.store.summaries import SUMMARIES, summary_key

_NAMES = [FIELDS[field].json_name for field in DIMENSIONS]
_HOURS_IN = {"hour": 1, "day": 24}
_LAST_HOUR = 2**64 // (HOUR_MS * 10**6)
_CATCH_UP_S = (3.0, 0.5, 0.0, 0.0)  # for each attempt, how long to read what the follower has not reached
_SUMMARIES_AT_ONCE, _MOST_SEARCHED = 1000, 200_000


class _Selection:
    """The filters that counts can answer. Any other is refused, since passing over it would give a wrong share."""

    def __init__(self, filters: Mapping[str, Any] | None) -> None:
        self.first_ms, self.last_ms = 0, _LAST_HOUR * HOUR_MS
        self._tests: list[tuple[int, Equals]] = []
        for name, given in (filters or {}).items():
            for condition in parse_filter({name: given}):
                if isinstance(condition, During):
                    first, last = condition.inclusive()
                    self.first_ms, self.last_ms = int(max(first, 0)), int(min(last, self.last_ms))
                elif isinstance(condition, Equals) and condition.field in DIMENSIONS:
                    self._tests.append((DIMENSIONS.index(condition.field), condition))
                else:
                    raise InvalidInput(f"answers can be filtered only by timestamp, {', '.join(_NAMES)}", name)

    def matches(self, dimensions: Sequence[str | None]) -> bool:
        return all(dimensions[at] in test.texts for at, test in self._tests)


def breakdown(core: Core, tenant: str, request: AnswersRequest) -> AnswerBreakdown:
    """Counts are kept by the hour, so a range of time takes each hour that it touches."""
    selection = _Selection(request.filters)
    for timeout_s in _CATCH_UP_S:
        with core.store.read(tenant) as reader:
            update = Update(core, reader)
            is_complete = update.finish(timeout_s)
            groups = _grouped(reader, update.counts(), selection, request.group_by)
            # A store without snapshots may have shown some of the follower's next step.
            if stored_position(reader) == update.began_at:
                return AnswerBreakdown(groups, not is_complete)
    raise Unavailable("the counts kept changing during the query; try again")


def _grouped(reader: Reader, unsaved: Counts, selection: _Selection, names: Sequence[str]) -> list[AnswerGroup]:
    first, last = min(selection.first_ms // HOUR_MS, _LAST_HOUR + 1), selection.last_ms // HOUR_MS
    totals: dict[tuple[Any, ...], tuple[int, int]] = {}
    for key, (answers, rated) in chain(stored_counts(reader, first, last), unsaved.items()):
        hour, dimensions = read_key(key)
        if first <= hour <= last and selection.matches(dimensions):
            group = tuple(hour - hour % _HOURS_IN[n] if n in _HOURS_IN else dimensions[_NAMES.index(n)] for n in names)
            before = totals.get(group, (0, 0))
            totals[group] = before[0] + answers, before[1] + rated
            if len(totals) > MAX_GROUPS:
                raise InvalidInput(f"there are more than {MAX_GROUPS:,} groups; narrow the filters", "groupBy")
    groups = (
        AnswerGroup({n: iso_ms(v * HOUR_MS) if n in _HOURS_IN else v for n, v in zip(names, group, strict=True)}, *own)
        for group, own in totals.items()
        if own[0]
    )
    return sorted(groups, key=lambda group: (-group.answers, str(group.dimensions)))


def sample(core: Core, tenant: str, request: SampleRequest) -> AnswerSample:
    """Stored answers that no person has given feedback on, drawn at random."""
    selection = _Selection(request.filters)
    with core.store.read(tenant) as reader:
        update = Update(core, reader)
        update.finish(_CATCH_UP_S[0])
        unrated = (
            SampledAnswer(summary.trace_id, answer.span_id, iso_ms(answer.start_ms), *answer.dimensions)
            for summary in islice(_from_anywhere(reader, update.new), _MOST_SEARCHED)
            for answer in summary.answers
            if not answer.is_rated
            and selection.first_ms <= answer.start_ms <= selection.last_ms
            and selection.matches(answer.dimensions)
        )
        # Neighbours would always come together, so the draw is from a longer run.
        run = list(islice(unrated, 10 * request.limit))
    return AnswerSample(random.sample(run, min(request.limit, len(run))))


def _from_anywhere(reader: Reader, unsaved: Mapping[str, Summary]) -> Iterator[Summary]:
    """Every summary, in the order of their hashed keys, beginning at a random one."""
    newer, start = {summary_key(key): summary for key, summary in unsaved.items()}, f"{random.getrandbits(32):08x}"
    for after, end in (start, "g"), ("", start):  # "g" follows every hexadecimal digit
        while after < end:
            page = reader.scan_notes(SUMMARIES, after, _SUMMARIES_AT_ONCE)
            until = min(max(page), end) if len(page) == _SUMMARIES_AT_ONCE else end
            keys = sorted(key for key in page.keys() | newer.keys() if after < key <= until)
            yield from (newer.get(key) or decode_summary(page[key]) for key in keys)
            after = until
