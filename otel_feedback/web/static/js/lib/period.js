// The time range in the address, and the buckets that it is drawn in.
import { formatDate, formatDay, formatMinute, formatTime } from "./format.js";
import { useClock } from "./load.js";

export const RANGES = {
  "24h": "Last 24 hours",
  "7d": "Last 7 days",
  "14d": "Last 14 days",
  "30d": "Last 30 days",
  "90d": "Last 90 days",
};

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
const MOST_BUCKETS = 120;

/** When the reader's day begins, `days` after that of `time`. Where the clocks change at midnight, it is 01:00. */
export function startOfDay(time, days = 0) {
  const date = new Date(time);
  return +new Date(date.getFullYear(), date.getMonth(), date.getDate() + days);
}

const startOfHour = (time) => time - (new Date(time).getMinutes() * 60_000 + (time % 60_000));
const isWholeDays = ({ start, end }) => [start, end].every((time) => time === undefined || time === startOfDay(time));

/**
 * `{start, end}` with the end excluded, and `range` if it follows the clock, as the component then does.
 * Without `defaultRange` either end may be missing, and null is all time.
 */
export function usePeriod(params, defaultRange) {
  useClock();
  const [start, end] = ["from", "to"]
    .map((name) => Date.parse(params.get(name)))
    .map((time) => (Number.isNaN(time) ? undefined : time));
  if (defaultRange ? start < end : (start ?? end) !== undefined) return { start, end };
  const range = Object.hasOwn(RANGES, params.get("range")) ? params.get("range") : defaultRange;
  if (!range) return null;
  const [count, now] = [parseInt(range), Date.now()];
  if (range.endsWith("h"))
    return { range, start: startOfHour(now) - (count - 1) * HOUR_MS, end: startOfHour(now) + HOUR_MS };
  return { range, start: startOfDay(now, 1 - count), end: startOfDay(now, 1) };
}

export const periodParams = ({ range, start, end }) =>
  range
    ? { range, from: null, to: null }
    : { range: null, from: new Date(start).toISOString(), to: new Date(end).toISOString() };

/** Both ends with their year: as days if it is made of the reader's days, and else to the minute. */
export function describePeriod({ start, end }) {
  const inDays = isWholeDays({ start, end });
  const first = start !== undefined && (inDays ? formatDate : formatMinute)(start);
  const last = end !== undefined && (inDays ? formatDate(end - 1) : formatMinute(end));
  return first && last ? [...new Set([first, last])].join(" – ") : first ? `From ${first}` : `Until ${last}`;
}

/** Buckets that cover exactly the period, as many that cover as long a time before it, and the edges of them all. */
export function bucketsOf({ start, end }) {
  const days = Math.round((end - start) / DAY_MS);
  const [hourly, step] = [days < 3, Math.ceil(days / MOST_BUCKETS)];
  const inDays = !hourly && isWholeDays({ start, end });
  const format = hourly ? formatTime : !inDays ? formatMinute : days > 365 ? formatDate : formatDay;
  function cover(from, to) {
    const edge = (at) => (inDays ? startOfDay(from, at * step) : from + at * (hourly ? HOUR_MS : step * DAY_MS));
    const buckets = [];
    for (let at = 0; edge(at) < to; at++)
      buckets.push({ start: edge(at), end: Math.min(edge(at + 1), to), label: format(edge(at)) });
    return buckets;
  }
  const current = cover(start, end);
  const previous = cover(inDays ? startOfDay(start, -days) : 2 * start - end, start);
  return { current, previous, edges: [...[...previous, ...current].map((bucket) => bucket.start), end] };
}
