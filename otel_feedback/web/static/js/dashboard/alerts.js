// Alerts: those firing now, and those that fired within the trend's period.
import { formatMinute } from "../lib/format.js";
import { recordsLink } from "../lib/json-filters.js";
import { useGet } from "../lib/load.js";
import { html } from "../lib/preact.js";
import { Age } from "../ui/states.js";
import { NOW_AND_THEN } from "./loading.js";

const LISTED = 3;
const ENDINGS = { recovered: "Recovered", quiet: "Ended for lack of votes", expired: "Expired" };

export const useAlerts = () => useGet("/alerts", [], NOW_AND_THEN).data?.alerts ?? [];

const Records = ({ filters, description }) => html`<a href=${recordsLink([], filters)}>${description}</a>`;

/** Whatever the type, period and filters in view. */
export const Firing = ({ alerts }) =>
  alerts
    .filter((alert) => !alert.resolvedAt)
    .map((alert) => html`
      <p class="notice bad firing" role="status" key=${alert.id}>
        <span><b>The alert “${alert.name}” is firing.</b> <${Records} ...${alert} /></span>
        <${Age} time=${alert.firedAt} />
      </p>
    `);

/** The alerts about the votes in view, each with the bucket that it fired in as `at`. */
export function alertsOnTrend(alerts, params, buckets, byEvaluator) {
  const agrees = ([name, value]) => typeof value !== "string" || !params.has(name) || params.get(name) === value;
  return alerts
    .filter(({ filters }) => (filters.evaluator ?? byEvaluator) === byEvaluator)
    .filter(({ filters }) => Object.entries(filters).every(agrees))
    .map((alert) => {
      const time = Date.parse(alert.firedAt);
      return { ...alert, at: buckets.findIndex(({ start, end }) => start <= time && time < end) };
    })
    .filter(({ at }) => at >= 0);
}

/** What the trend's marks stand for. */
export function Marked({ alerts }) {
  const row = (alert) => html`
    <li>
      <span class="muted">${formatMinute(alert.firedAt)}</span> <${Records} ...${alert} />${" "}
      <span class=${`badge ${alert.resolvedAt ? "neutral" : "bad"}`}>${ENDINGS[alert.resolution] ?? "Firing"}</span>
    </li>
  `;
  const list = html`<ul class="marked small" aria-label="Alerts in this period">${alerts.map(row)}</ul>`;
  if (alerts.length > LISTED) return html`<details><summary>${alerts.length} alerts</summary>${list}</details>`;
  return alerts.length > 0 && list;
}
