import { formatNumber, formatPercent, plural } from "../lib/format.js";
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

export function Headline({ overview: { current, previous, byEvaluator }, metric, behind }) {
  // A filter replaces one of the same name, so a card that the present one has emptied must lead nowhere.
  const among = (count, filter) => (count ? link("inbox", behind, filter) : undefined);
  const all = link("inbox", behind);
  const rated = metric && current.count > 0;
  return html`
    <div class="stats">
      ${rated && html`
        <${Stat} name=${metric.name} href=${all} figure=${metric.format(current.mean)}
          change=${html`<${MeanChange} metric=${metric} current=${current} previous=${previous} />`}
          note=${`95% interval ${formatInterval(metric, current.interval)}`} />
      `}
      <${Stat} name=${metric?.counted ?? "Records"} href=${all} figure=${formatNumber(current.count)}
        change=${html`<${CountChange} current=${current.count} previous=${previous.count} />`}
        note=${`${formatNumber(previous.count)} in the previous period`} />
      ${rated && html`
        <${Stat} name="Negative" href=${among(current.negative, { negative: true })}
          figure=${formatNumber(current.negative)}
          change=${html`<${CountChange} current=${current.negative} previous=${previous.negative} />`}
          note=${`${formatPercent(current.negative / current.count)} of ${plural(current.count, metric.noun)}`} />
      `}
      ${!byEvaluator && html`
        <${Stat} name="Needs review" href=${among(current.needsReview, { status: null, reviewStatus: null })}
          figure=${formatNumber(current.needsReview)} note=${current.needsReview ? "Open in the inbox" : "None waiting"} />
      `}
    </div>
  `;
}
