"""One look at a rule's votes: which of its alerts are over, and whether there is a new one."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from otel_feedback.model.alerts import Alert, Resolution
from otel_feedback.model.entry import Entry, digest
from otel_feedback.model.filters import During, Filter, NumberBetween, parse_filter
from otel_feedback.model.ids import random_id
from otel_feedback.model.record import FIELDS
from otel_feedback.model.times import NS_PER_MS, iso_ms
from otel_feedback.service.alerts.config import Rule
from otel_feedback.service.alerts.detector import Run, find_rise, has_recovered
from otel_feedback.service.alerts.state import Lateness, Message, State, unix_ms
from otel_feedback.service.core import Core
from otel_feedback.service.filters import by_evaluators, read_filter
from otel_feedback.service.insights.votes import (
    all_of,
    code_sql,
    columns,
    each_voter,
    flag_of,
    negative_sql,
    select_votes,
    texts_of,
    voter_sql,
)
from otel_feedback.service.insights.wording import Clause, counted, percent, subject
from otel_feedback.store import sql
from otel_feedback.store.base import Dimension, Table

_HOUR_MS = 3_600_000
_PAST_MS = 28 * 24 * _HOUR_MS
_PAST_VOTES = 20_000
_LATE_MS, _BULK = _HOUR_MS, 5  # so many votes, older than this when they arrive, are an import or a backlog
_PAUSE_MS, _LATE_READ = 600_000, 100  # that ends one; how many are read to tell arrivals from reviews
_AHEAD_MS = 60_000  # that a sender's clock may be
_QUIET_MS, _QUIET_VOTES = 24 * _HOUR_MS, 50
_GROUPS = ("entity_name", "model", "entity_version_id")


def check(core: Core, name: str, rule: Rule, state: State) -> State:
    """The next state, with the messages for what has changed. It writes nothing."""
    conditions, now_ms = read_filter(core, rule.tenant, rule.filters()), core.now_ns() // NS_PER_MS
    watching = digest([rule.filters(), rule.below, rule.window]).hex()

    def work(table: Table) -> State:
        position = table.reader.head()
        look = (_Floor if rule.window else _Fall)(core, table, name, rule, conditions, now_ms)
        late = look.lateness(state.late, state.position)
        alerts, changed = list(state.alerts), []
        for at, alert in enumerate(alerts):
            if alert.resolved_at is None and (
                why := look.resolution(alert) if watching == state.watching else "expired"
            ):
                alerts[at] = replace(alert, resolved_at=iso_ms(now_ms), resolution=why)
                changed.append(alerts[at])
        if fired := look.new_alert(alerts, late.until_ms):
            alerts.append(fired)
            changed.append(fired)
        messages = [Message(alert.id, bool(alert.resolved_at), hook) for alert in changed for hook in rule.hooks]
        outbox = [message for message in state.outbox if message.hook in rule.hooks] + messages
        errors = {hook: text for hook, text in state.errors.items() if hook in rule.hooks}
        return State(watching, position, late, alerts, outbox, errors)

    return core.store.query(rule.tenant, work)


class _Look:
    """What both kinds of rule need of the table."""

    def __init__(self, core: Core, table: Table, name: str, rule: Rule, conditions: Filter, now_ms: int) -> None:
        self.core, self.table, self.name, self.rule, self.now_ms = core, table, name, rule, now_ms
        self.records = conditions
        self.votes = (*conditions, NumberBetween(), During(now_ms - max(_PAST_MS, rule.window_ms), now_ms + _AHEAD_MS))
        self.negative = negative_sql(core, table, rule.type)
        # A program's scores all have one author, and are no one person's mood.
        self.voter = f"CASE WHEN {all_of(table, (by_evaluators(core),))} THEN 0 ELSE {voter_sql(table)} END"

    def lateness(self, earlier: Lateness, position: int) -> Lateness:
        late = (*self.votes, During(None, self.now_ms - _LATE_MS))
        changes = sql.by_change(self.table, late, after=position, limit=_LATE_READ)
        if not (count := sum(not self._was_just_reviewed(change.entry) for change in changes)):
            return earlier
        count += earlier.count if self.now_ms - earlier.arrived_ms < _PAUSE_MS else 0
        [latest_ms] = sql.aggregate(self.table, late, ["max(ts)"], f"seq > {position}") if count >= _BULK else [0]
        return Lateness(count, self.now_ms, max(earlier.until_ms, int(latest_ms)))

    def _was_just_reviewed(self, entry: Entry) -> bool:
        """That also moves a record in the feed, and is no arrival. An imported one may come with its review."""
        return bool(entry.review and entry.review.version > max(entry.version, (self.now_ms - _LATE_MS) * NS_PER_MS))

    def alert(self, start_ms: int, end_ms: int, group: dict[str, str]) -> Alert:
        """With its figures, and as yet no description."""
        narrowed = group | {"timestamp": {"start": iso_ms(start_ms), "end": iso_ms(end_ms)}}
        votes = select_votes(self.core, self.table, (*self.records, *parse_filter(narrowed)), with_evaluators=True)
        figures = ["count(*)", sql.count_of(self.negative), "sum(number)"]
        count, negatives, total = sql.aggregate(self.table, votes.conditions, figures)
        return Alert(
            id=random_id(),
            name=self.name,
            feedback_type=self.rule.type,
            description="",
            group=group,
            started_at=iso_ms(start_ms),
            fired_at=iso_ms(self.now_ms),
            count=count,
            negative_rate=negatives / count,
            mean=total / count,
            filters=self.rule.filters() | narrowed | votes.filters,
        )


class _Fall(_Look):
    """Against the rule's own recent past."""

    def new_alert(self, alerts: list[Alert], late_until_ms: int) -> Alert | None:
        # The votes of an alert are neither news nor the usual.
        told = [own for own in alerts if own.resolution != "expired" and own.below is None]
        if any(own.resolved_at is None and not own.group for own in told):
            return None
        periods = (own.group | {"timestamp": {"start": own.started_at, "end": own.resolved_at}} for own in told)
        untold = [f"NOT coalesce({all_of(self.table, parse_filter(period))}, false)" for period in periods]
        seqs, times, negative, voters, *codes = self._latest(untold, [code_sql(self.table, own) for own in _GROUPS])
        ended_ms = [unix_ms(own.resolved_at) for own in alerts if own.resolved_at and own.resolution == "expired"]
        first_new = int(np.searchsorted(times, max([late_until_ms, *ended_ms]), "right"))
        rise = find_rise(Run(negative > 0, voters, first_new), dict(zip(_GROUPS, codes, strict=True)))
        if rise is None:
            return None
        clauses = []
        if rise.group:
            dimension = Dimension(rise.group[0])
            if (text := texts_of(self.table, dimension, [int(seqs[rise.start])]).get(rise.group[1])) is None:
                return None  # that vote has changed meanwhile
            clauses.append(Clause(dimension, text))
        group = {FIELDS[own.dimension.field].json_name: own.text or "" for own in clauses}
        alert = self.alert(int(times[rise.start]), int(times[-1]), group)
        figures = f"{percent(alert.negative_rate)} negative, up from {percent(rise.usual)} ({counted(alert.count)})"
        return replace(alert, description=f"{subject(clauses)}: {figures}", previous_negative_rate=rise.usual)

    def resolution(self, alert: Alert) -> Resolution | None:
        fired_ms = unix_ms(alert.fired_at)
        since = all_of(self.table, (During(unix_ms(alert.started_at), None),))
        _, times, negative, voters, is_own = self._latest(
            [since], [flag_of(all_of(self.table, parse_filter(alert.group)))]
        )
        rows = np.flatnonzero(is_own)
        first_new = int(np.searchsorted(times, unix_ms(alert.filters["timestamp"]["end"]), "right"))
        if has_recovered(Run(negative > 0, voters, first_new).only(rows), alert.previous_negative_rate or 0.0):
            return "recovered"
        # Such as a version that was rolled back: the others' votes go on, and it has none of the many that were due.
        last = int(rows[-1]) if len(rows) else -1
        due = (len(times) - 1 - last) * (len(rows) / (last + 1) if len(rows) else 1)
        if due > _QUIET_VOTES or (alert.group and self.now_ms - max([fired_ms, *times[rows[-1:]]]) > _QUIET_MS):
            return "quiet"
        return "expired" if self.now_ms - fired_ms > _PAST_MS else None

    def _latest(self, tests: list[str], more: list[str]) -> list[Any]:
        """Oldest first: `seq`, the time, whether negative, the voter, and the further columns."""
        where = sql.where(self.table, self.votes, *tests)
        rest = f"{self.table.source} WHERE {where} ORDER BY ts DESC, seq DESC LIMIT {_PAST_VOTES}"
        return [
            own[::-1] for own in columns(self.table, ["seq", "ts", flag_of(self.negative), self.voter, *more], rest)
        ]


class _Floor(_Look):
    """Against a fixed mean over a window, in which each person counts once."""

    def new_alert(self, alerts: list[Alert], late_until_ms: int) -> Alert | None:
        start_ms, below = self.now_ms - self.rule.window_ms, self.rule.below or 0.0
        if any(own.resolved_at is None for own in alerts):
            return None
        for since_ms in {start_ms, max(start_ms, late_until_ms + 1)}:
            voters, mean, _ = self._mean(since_ms)
            if voters < self.rule.min_voters or mean >= below:
                return None
        alert = self.alert(start_ms, self.now_ms + _AHEAD_MS, {})
        figures = f"{percent(alert.negative_rate)} negative ({counted(alert.count)})"
        description = f"The mean over {self.rule.window} is {alert.mean:.3g}, and the floor {below:g}: {figures}"
        return replace(alert, description=description, below=below)

    def resolution(self, alert: Alert) -> Resolution | None:
        """It must clear the floor by a standard error, or a mean that hovers there would fire again and again."""
        voters, mean, error = self._mean(self.now_ms - self.rule.window_ms)
        if not voters:
            return "quiet"
        return "recovered" if voters >= self.rule.min_voters and mean - error >= (alert.below or 0.0) else None

    def _mean(self, since_ms: int) -> tuple[int, float, float]:
        """The number of voters, the mean of their means, and its standard error."""
        where = sql.where(self.table, (*self.votes, During(since_ms, None)))
        each = f"SELECT avg(number) AS own FROM {self.table.source} WHERE {where} GROUP BY {each_voter(self.voter)}"
        [(voters, total, squares)] = self.table.rows(f"SELECT count(*), sum(own), sum(own * own) FROM ({each})")
        if not voters:
            return 0, 0.0, 0.0
        return voters, total / voters, (abs(squares / voters - (total / voters) ** 2) / voters) ** 0.5
