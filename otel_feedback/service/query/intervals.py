"""The 95% interval of a mean."""

import math
from statistics import NormalDist

from otel_feedback.model.responses import ConfidenceInterval

Scale = tuple[float, float]

_Z = NormalDist().inv_cdf(0.975)
_THUMBS, _STARS = (-1.0, 1.0), (1.0, 5.0)
_CUSTOMARY_SCALES = ((0.0, 1.0), _THUMBS, _STARS, (0.0, 10.0), (0.0, 100.0))


def infer_scale(feedback_type: str, lowest: float, highest: float) -> Scale:
    """For a type that is not declared: the narrowest customary scale that holds the values seen."""
    name = feedback_type.casefold()
    hinted = [_STARS] if "rating" in name or "star" in name else []
    # Nothing but ones does not show whether "no" would be 0 or -1, so the wider scale is taken.
    if ("thumb" in name and lowest != 0) or (lowest == highest == 1 and not hinted):
        hinted = [_THUMBS]
    fitting = (scale for scale in (*hinted, *_CUSTOMARY_SCALES) if scale[0] <= lowest and highest <= scale[1])
    return next(fitting, (min(lowest, 0.0), max(highest, 0.0)))


def mean_interval(count: int, total: float, squares: float, scale: Scale) -> ConfidenceInterval:
    """Agresti and Coull's interval, carried from two values to a scale.

    About two imagined votes join the real ones at each end of the scale, so that three thumbs up are not
    taken for certainty. Their weight fades as votes add up. So does a continuity correction of half a vote,
    without which the interval of a handful of thumbs misses one time in ten.
    """
    low, high = scale
    extra = _Z * _Z / 2
    weight = count + 2 * extra
    centre = (total + extra * (low + high)) / weight
    variance = abs((squares + extra * (low * low + high * high)) / weight - centre * centre)
    margin, mean = _Z * math.sqrt(variance / weight) + (high - low) / 2 / weight, total / count
    bottom, top = centre - margin, centre + margin
    if not low <= bottom <= mean <= top <= high:
        bottom, top = min(max(bottom, low), mean), max(min(top, high), mean)
    return ConfidenceInterval(bottom, top)
