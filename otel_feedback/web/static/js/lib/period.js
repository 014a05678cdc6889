// The time range in the address, as buckets that begin on the reader's own hours and days.
import { formatDay, formatTime } from "./format.js";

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

export const addDays = (time, days) => new Date(time).setDate(new Date(time).getDate() + days);
export const startOfDay = (time) => new Date(time).setHours(0, 0, 0, 0);
const startOfHour = (time) => time - (new Date(time).getMinutes() * 60_000 + (time % 60_000));

/** `{start, end}` with the end excluded, and `range` if it follows the clock. Null is all time. */
export function readPeriod(params, defaultRange) {
  const [start, end] = ["from", "to"].map((name) => Date.parse(params.get(name)));
  if (start < end) return { start, end };
  const range = Object.hasOwn(RANGES, params.get("range")) ? params.get("range") : defaultRange;
  if (!range) return null;
  const [count, now] = [parseInt(range), Date.now()];
  if (range.endsWith("h"))
    return { range, start: startOfHour(now) - (count - 1) * HOUR_MS, end: startOfHour(now) + HOUR_MS };
  return { range, start: addDays(startOfDay(now), 1 - count), end: addDays(startOfDay(now), 1) };
}

export const periodParams = ({ range, start, end }) =>
  range
    ? { range, from: null, to: null }
    : { range: null, from: new Date(start).toISOString(), to: new Date(end).toISOString() };

/** The buckets of the period, and the edges of those and of as many before it. */
export function bucketsOf({ start, end }) {
  const days = Math.round((end - start) / DAY_MS);
  const hourly = days < 3;
  const step = Math.ceil(days / MOST_BUCKETS);
  const edge = (at) => (hourly ? startOfHour(start) + at * HOUR_MS : addDays(startOfDay(start), at * step));
  let count = 1;
  while (edge(count) < end) count++;
  const bucket = (at) => ({ start: edge(at), end: edge(at + 1), label: (hourly ? formatTime : formatDay)(edge(at)) });
  return {
    edges: Array.from({ length: 2 * count + 1 }, (_, at) => edge(at - count)),
    current: Array.from({ length: count }, (_, at) => bucket(at)),
    previous: Array.from({ length: count }, (_, at) => bucket(at - count)),
  };
}
