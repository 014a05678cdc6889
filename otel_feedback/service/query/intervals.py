"""The 95% interval of a mean."""

from collections.abc import Sequence
from statistics import NormalDist

from otel_feedback.model.responses import ConfidenceInterval
from otel_feedback.service.scales import Scale

_Z = NormalDist().inv_cdf(0.975)


def mean_interval(count: int, total: float, squares: float, scale: Scale) -> ConfidenceInterval:
    return mean_intervals([count], [total], [squares], scale)[0]


def mean_intervals(
    counts: Sequence[int], totals: Sequence[float], sums_of_squares: Sequence[float], scale: Scale
) -> list[ConfidenceInterval]:
    """Agresti and Coull's interval, carried from two values to a scale.

    About two imagined votes join the real ones at each end of the scale, so that three thumbs up are not
    taken for certainty. Their weight fades as votes add up. So does a continuity correction of half a vote,
    without which the interval of a handful of thumbs misses one time in ten.
    """
    import numpy as np  # here, so that the server starts without it

    (low, high), (count, total, squares) = scale, np.array([counts, totals, sums_of_squares], float)
    extra = _Z * _Z / 2
    weight = count + 2 * extra
    centre = (total + extra * (low + high)) / weight
    variance = abs((squares + extra * (low * low + high * high)) / weight - centre * centre)
    margin, mean = _Z * np.sqrt(variance / weight) + (high - low) / 2 / weight, total / count
    bottom = np.minimum(np.maximum(centre - margin, low), mean)
    top = np.maximum(np.minimum(centre + margin, high), mean)
    return list(map(ConfidenceInterval, bottom.tolist(), top.tolist()))
