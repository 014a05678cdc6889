import { formatPercent } from "../lib/format.js";
import { html } from "../lib/preact.js";

const NONE = html`<span class="change none">none before</span>`;
export const signed = (change, format) => `${change < 0 ? "−" : "+"}${format(Math.abs(change))}`;

/** A mean against the previous period's. It is coloured only where the two intervals do not overlap. */
export function MeanChange({ metric, current, previous }) {
  if (!current.count || !previous.count) return NONE;
  const [now, before] = [current.interval, previous.interval];
  const tone = now.high < before.low ? "bad" : now.low > before.high ? "good" : "neutral";
  const mark = { bad: "▼ ", good: "▲ ", neutral: "" }[tone];
  const title = tone === "neutral" ? "Could be chance: the 95% intervals overlap" : "The 95% intervals do not overlap";
  return html`
    <span class=${`change ${tone}`} title=${title}>
      ${mark}${signed(current.mean - previous.mean, metric.difference)}
    </span>
  `;
}

export const CountChange = ({ current, previous }) =>
  previous ? html`<span class="change neutral">${signed(current / previous - 1, formatPercent)}</span>` : NONE;
