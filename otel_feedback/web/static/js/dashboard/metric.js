// How a type's mean is put: as satisfaction where votes are for or against, otherwise as the mean itself.
import { formatMean, formatNumber, formatPercent } from "../lib/format.js";

/** Null for text feedback. `share` places a value on the scale, from 0 to 1. */
export function metricOf({ scale, byEvaluator, isTwoWay: twoWay }) {
  if (!scale) return null;
  const [low, high] = scale;
  const share = (value) => (value - low) / (high - low || 1);
  const [name, noun, counted] = byEvaluator ? ["Mean score", "score", "Scores"] : ["Mean", "vote", "Votes"];
  const common = { scale, share, noun, counted };
  if (!twoWay) return { ...common, name, format: formatMean, tick: formatNumber, difference: formatMean };
  const format = (value) => formatPercent(share(value));
  const difference = (change) => `${((100 * change) / (high - low)).toFixed(1)} pts`;
  return { ...common, name: "Satisfaction", twoWay, format, tick: format, difference };
}

export const formatInterval = (metric, { low, high }) => `${metric.format(low)} – ${metric.format(high)}`;
