import { formatNumber, formatPercent, plural } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { link } from "../lib/router.js";
import { CountChange, MeanChange } from "./change.js";
import { formatInterval } from "./metric.js";
import { useServed } from "./served.js";

const formatRate = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 3 }).format;

const Stat = ({ name, href, figure, change, note }) => html`
  <a class="card stat" href=${href}>
    <span class="muted">${name}</span>
    <span class="figure"><b>${figure}</b> ${change}</span>
    <span class="muted small">${note}</span>
  </a>
`;

export function Headline({ params, period, overview, metric, behind }) {
  const { current, previous, byEvaluator } = overview;
  const served = useServed(params, period, overview);
  // A filter replaces one of the same name, so a card that the present one has emptied must lead nowhere.
  const among = (count, filter) => (count ? link("inbox", behind, filter) : undefined);
  const all = link("inbox", behind);
  const negative = among(current.negative, { negative: true });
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
        <${Stat} name="Negative" href=${negative} figure=${formatNumber(current.negative)}
          change=${html`<${CountChange} current=${current.negative} previous=${previous.negative} />`}
          note=${`${formatPercent(current.negative / current.count)} of ${plural(current.count, metric.noun)}`} />
      `}
      ${rated && served?.coversVotes && html`
        <${Stat} name="Complaints" href=${negative} figure=${formatRate((1000 * current.negative) / served.answers)}
          note="per 1,000 answers served" />
      `}
      ${served && html`
        <${Stat} name="Answers rated" figure=${formatPercent(served.rated / served.answers)}
          note=${`${formatNumber(served.rated)} of ${formatNumber(served.answers)} served`} />
      `}
      ${!byEvaluator && html`
        <${Stat} name="Needs review" href=${among(current.needsReview, { status: null, reviewStatus: null })}
          figure=${formatNumber(current.needsReview)}
          note=${current.needsReview ? "Open in the inbox" : "None waiting"} />
      `}
    </div>
  `;
}
