import { formatNumber, formatPercent } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { link } from "../lib/router.js";

export function Distribution({ overview: { distribution, current, scale }, metric, behind }) {
  const most = Math.max(...distribution.map((bar) => bar.count));
  const name = ({ label, low, high }) => {
    if (metric?.twoWay) return low === scale[1] ? "Positive" : "Negative";
    return label ?? [...new Set([low, high].map(formatNumber))].join(" – ");
  };
  const filter = ({ label, low, high }) =>
    metric ? { value: null, "value.min": low, "value.max": high, "value.maxExclusive": null } : { label };
  return html`
    <div class=${metric ? "bars" : "bars labels"}>
      ${(metric ? distribution.toReversed() : distribution).map((bar) => html`
        <a href=${link("inbox", behind, filter(bar))}>
          <span class="name" title=${name(bar)}>${name(bar)}</span>
          <span class="track">
            <i class=${bar.tone} style=${{ width: `${(100 * bar.count) / most}%` }} />
          </span>
          <b>${formatNumber(bar.count)}</b>
          <span class="muted">${formatPercent(bar.count / current.count)}</span>
        </a>
      `)}
    </div>
  `;
}
