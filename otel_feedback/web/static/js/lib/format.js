// Numbers and times, in the reader's locale and time zone.
const number = (options) => new Intl.NumberFormat(undefined, options).format;
const date = (options) => {
  const { format } = new Intl.DateTimeFormat(undefined, options);
  return (time) => format(new Date(time));
};

export const formatNumber = number({ maximumFractionDigits: 2 });
export const formatMean = number({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
export const formatPercent = number({ style: "percent", maximumFractionDigits: 1 });
export const formatCost = number({ maximumSignificantDigits: 3 });
export const formatDate = date({ dateStyle: "medium" });
export const formatMinute = date({ dateStyle: "medium", timeStyle: "short" });
export const formatDay = date({ month: "short", day: "numeric" });
export const formatTime = date({ weekday: "short", hour: "numeric", minute: "2-digit" });
export const formatInstant = date({ dateStyle: "medium", timeStyle: "medium" });

export const formatList = (texts) => new Intl.ListFormat("en").format(texts);
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
export const plural = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
export const formatDuration = (ms) => (ms < 1000 ? `${formatNumber(ms)} ms` : `${formatNumber(ms / 1000)} s`);

const relative = new Intl.RelativeTimeFormat(undefined, { style: "narrow" });
const UNITS_MS = { day: 86_400_000, hour: 3_600_000, minute: 60_000 };

export function formatAge(time) {
  const elapsed = Date.now() - new Date(time);
  const unit = Object.keys(UNITS_MS).find((name) => Math.abs(elapsed) >= UNITS_MS[name]);
  return unit ? relative.format(-Math.trunc(elapsed / UNITS_MS[unit]), unit) : "just now";
}
