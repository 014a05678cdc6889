"""The 95% interval of a mean."""

import math
from statistics import NormalDist

from otel_feedback.model.responses import ConfidenceInterval
from otel_feedback.service.scales import Scale

_Z = NormalDist().inv_cdf(0.975)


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
