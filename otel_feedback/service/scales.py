"""The scale that a type's numbers are on, and so which of them are negative."""

from collections.abc import Mapping

from otel_feedback.model.filters import Negative
from otel_feedback.model.limits import MAX_GROUPS
from otel_feedback.service.core import Core
from otel_feedback.store import sql
from otel_feedback.store.base import Dimension, Table

Scale = tuple[float, float]

_THUMBS, _STARS = (-1.0, 1.0), (1.0, 5.0)
_CUSTOMARY_SCALES = ((0.0, 1.0), _THUMBS, _STARS, (0.0, 10.0), (0.0, 100.0))


class Scales:
    """Each source has its own: one may send thumbs as 1 and 0, and another as 1 and -1.

    They follow from all of a tenant's feedback, so no filter changes them.
    """

    def __init__(self, core: Core, table: Table) -> None:
        dimensions, seen = [Dimension("feedback_type"), Dimension("feedback_source")], dict[str, dict[str, Scale]]()
        extremes = ["min(number)", "max(number)"]
        for row in sql.grouped(table, (), extremes, "number IS NOT NULL", dimensions=dimensions, limit=MAX_GROUPS):
            name, source = row.labels
            seen.setdefault(name or "", {})[source or ""] = row.figures
        self.by_type: dict[str, dict[str, Scale]] = {
            name: dict.fromkeys(ranges, scale) if (scale := _declared(core, name)) else _infer_each(core, name, ranges)
            for name, ranges in seen.items()
        }

    def of(self, feedback_type: str, source: str) -> Scale | None:
        """None if that source has sent no numbers of that type."""
        return self.by_type.get(feedback_type, {}).get(source)

    def negative(self) -> Negative:
        middles: dict[str, float | Mapping[str, float]] = {}
        for name, scales in self.by_type.items():
            own = {source: middle(scale) for source, scale in scales.items()}
            middles[name] = own if len(distinct := set(own.values())) > 1 else distinct.pop()
        return Negative(middles)


def middle(scale: Scale) -> float:
    """Values below it are negative."""
    return sum(scale) / 2


def scale_of(core: Core, table: Table, feedback_type: str) -> Scale | None:
    """One scale that holds all of a type's numbers, from any source. It needs no scan."""
    if declared := _declared(core, feedback_type):
        return declared
    seen = table.number_range(feedback_type)
    return seen and infer_scale(feedback_type, *seen)


def infer_scale(feedback_type: str, lowest: float, highest: float) -> Scale:
    """For a type that is not declared: the narrowest customary scale that holds the values seen."""
    name = feedback_type.casefold()
    hinted = [_STARS] if "rating" in name or "star" in name else []
    # Nothing but ones does not show whether "no" would be 0 or -1, so the wider scale is taken.
    if ("thumb" in name and lowest != 0) or (lowest == highest == 1 and not hinted):
        hinted = [_THUMBS]
    fitting = (scale for scale in (*hinted, *_CUSTOMARY_SCALES) if scale[0] <= lowest and highest <= scale[1])
    return next(fitting, (min(lowest, 0.0), max(highest, 0.0)))


def _declared(core: Core, feedback_type: str) -> Scale | None:
    rule = core.types.get(feedback_type)
    return rule.scale() if rule else None


def _infer_each(core: Core, feedback_type: str, ranges: Mapping[str, Scale]) -> dict[str, Scale]:
    """A few values say little, so a source that has used under half of its own scale shares a wider source's."""
    scales: dict[str, Scale] = {}
    for source, (low, high) in sorted(ranges.items(), key=lambda item: (item[1][0] - item[1][1], item[0])):
        own = infer_scale(feedback_type, low, high)
        alike = {scales[other]: None for other in scales if (other in core.evaluators) == (source in core.evaluators)}
        # Thumbs are 1 or -1, so whoever sends 0 is not on that scale.
        fitting = (s for s in alike if s[0] <= low and high <= s[1] and not (s == _THUMBS and low == 0))
        is_clear = high - low >= (own[1] - own[0]) / 2 or 0 < low < 1 or 0 < high < 1
        scales[source] = own if is_clear else next(fitting, own)
    return scales
