"""A theme over time: its counts, and whether it is new or growing."""

import math

import numpy as np

from otel_feedback.model.themes import Status
from otel_feedback.service.insights.votes import Ints

_HOUR_MS = 3_600_000
_DAY_MS = 24 * _HOUR_MS
_WEEK_MS = 7 * _DAY_MS
_STEPS_MS = (_HOUR_MS, 6 * _HOUR_MS, _DAY_MS, _WEEK_MS)
_MOST_STEPS = 32
_RECENT_MS = (_HOUR_MS, _DAY_MS, _WEEK_MS)
_PAST_MS = 5 * _WEEK_MS
_FALSE_ALARMS = 0.01  # the chance that a reply points out any theme by chance, at most
_LEAST_COMMENTS, _LEAST_RISE, _EARLY_SHARE = 5, 2.0, 0.05


class Period:
    """The times of all the comments selected, up to `end_ms`."""

    def __init__(self, times_ms: Ints, end_ms: int, themes: int) -> None:
        self._times_ms, self._end_ms = np.sort(times_ms), end_ms
        self._least_evidence = math.log(max(themes, 1) * (len(_RECENT_MS) + 1) / _FALSE_ALARMS)
        first_ms = int(times_ms.min(initial=end_ms))
        fitting = (step for step in _STEPS_MS if end_ms // step - first_ms // step < _MOST_STEPS)
        self.step_ms = next(fitting, _WEEK_MS)
        self._steps = min(end_ms // self.step_ms - first_ms // self.step_ms + 1, _MOST_STEPS)
        self.start_ms = (end_ms // self.step_ms - self._steps + 1) * self.step_ms

    def counts(self, own_ms: Ints) -> list[int]:
        """What is dated ahead counts in the last step."""
        steps = (own_ms[own_ms >= self.start_ms] - self.start_ms) // self.step_ms
        return [int(count) for count in np.bincount(np.minimum(steps, self._steps - 1), minlength=self._steps)]

    def status(self, own_ms: Ints) -> Status | None:
        """By its share of the comments, so that a busy day makes no theme grow."""
        own_ms = np.sort(own_ms)
        began_ms = int(own_ms[int(len(own_ms) * _EARLY_SHARE)])  # a few strays do not make it old
        if began_ms >= self._end_ms - _WEEK_MS and self._has_risen(own_ms, began_ms):
            return "new"
        return "growing" if any(self._has_risen(own_ms, self._end_ms - ago) for ago in _RECENT_MS) else None

    def _has_risen(self, own_ms: Ints, since_ms: int) -> bool:
        edges = [self._end_ms - _PAST_MS, since_ms, 2**62]
        (before, recent), (all_before, all_recent) = (
            np.diff(np.searchsorted(times, edges)).tolist() for times in (own_ms, self._times_ms)
        )
        if recent < _LEAST_COMMENTS or not all_before or recent / all_recent < _LEAST_RISE * before / all_before:
            return False
        apart = _log_likelihood(recent, all_recent) + _log_likelihood(before, all_before)
        return apart - _log_likelihood(recent + before, all_recent + all_before) > self._least_evidence


def _log_likelihood(part: int, whole: int) -> float:
    return sum(count * math.log(count / whole) for count in (part, whole - part) if count)
