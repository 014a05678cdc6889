import { apiQuery } from "../lib/filters.js";
import { formatNumber, formatPercent, plural } from "../lib/format.js";
import { SLOW_POLL_MS, useChanges, useGet } from "../lib/load.js";
import { readPeriod } from "../lib/period.js";
import { html } from "../lib/preact.js";
import { link } from "../lib/router.js";
import { CountChange, MeanChange } from "./change.js";
import { formatInterval } from "./metric.js";

const Stat = ({ name, href, figure, change, note }) => html`
  <a class="card stat" href=${href}>
    <span class="muted">${name}</span>
    <span class="figure"><b>${figure}</b> ${change}</span>
    <span class="muted small">${note}</span>
  </a>
`;

export function Headline({ overview: { current, previous }, metric, behind }) {
  const waitingQuery = [...apiQuery(behind, readPeriod(behind)), ["reviewStatus", "needs-review"], ["perPage", 1]];
  const waiting = useGet("/feedback", waitingQuery);
  useChanges(waiting.reload, SLOW_POLL_MS);
  const all = link("inbox", behind);
  const rated = metric && current.count > 0;
  return html`
    <div class="stats">
      ${rated && html`
        <${Stat} name=${metric.name} href=${all} figure=${metric.format(current.mean)}
          change=${html`<${MeanChange} metric=${metric} current=${current} previous=${previous} />`}
          note=${`95% interval ${formatInterval(metric, current.interval)}`} />
      `}
      <${Stat} name=${metric ? "Votes" : "Records"} href=${all} figure=${formatNumber(current.count)}
        change=${html`<${CountChange} current=${current.count} previous=${previous.count} />`}
        note=${`${formatNumber(previous.count)} in the previous period`} />
      ${rated && html`
        <${Stat} name="Negative" href=${link("inbox", behind, negativeOnly(metric))}
          figure=${formatNumber(current.negative)}
          change=${html`<${CountChange} current=${current.negative} previous=${previous.negative} />`}
          note=${`${formatPercent(current.negative / current.count)} of ${plural(current.count, "vote")}`} />
      `}
      <${Stat} name="Needs review" href=${link("inbox", behind, { status: null })}
        figure=${waiting.data ? formatNumber(waiting.data.pagination.total) : "…"} note="Open in the inbox" />
    </div>
  `;
}

/** The filter's bound is inclusive, so it stops just short of the scale's middle. */
const negativeOnly = ({ twoWay, scale: [low, high] }) => ({
  "value.max": twoWay ? low : +((low + high) / 2 - (high - low) / 4e6).toPrecision(12),
});
