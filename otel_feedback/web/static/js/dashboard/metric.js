// How a type's mean is put: as satisfaction where votes are for or against, otherwise as the mean itself.
import { formatMean, formatNumber, formatPercent } from "../lib/format.js";

/** Null for text feedback. `share` places a value on the scale, from 0 to 1. */
export function metricOf({ scale, distribution }) {
  if (!scale) return null;
  const [low, high] = scale;
  const share = (value) => (value - low) / (high - low || 1);
  const twoWay =
    high === 1 &&
    (low === 0 || low === -1) &&
    distribution.every((bar) => bar.low === bar.high && scale.includes(bar.low));
  if (!twoWay) return { name: "Mean", scale, share, format: formatMean, tick: formatNumber, difference: formatMean };
  const format = (value) => formatPercent(share(value));
  const difference = (change) => `${((100 * change) / (high - low)).toFixed(1)} pts`;
  return { name: "Satisfaction", scale, share, twoWay, format, tick: format, difference };
}

export const formatInterval = (metric, { low, high }) => `${metric.format(low)} – ${metric.format(high)}`;
