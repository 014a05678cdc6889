// A feedback value, shown on its own scale and in the tone that the server gives it.
import { formatNumber } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { Icon } from "../ui/icon.js";

export function Value({ record: { feedbackType, value, label, scale, tone, byEvaluator } }) {
  const badge = (icon, text) => html`
    <span class=${`badge ${tone}`}>
      ${icon && html`<${Icon} name=${icon} />`}<span>${text}${label && ` · ${label}`}</span>
    </span>
  `;
  if (typeof value === "string") return badge(feedbackType === "correction" ? "edit" : "comment", feedbackType);
  if (/thumb/i.test(feedbackType) && !byEvaluator && scale?.includes(value)) {
    const way = tone === "good" ? "up" : "down";
    return badge(way, `${feedbackType} ${way}`);
  }
  const figure = formatNumber(value) + (scale?.[0] >= 0 ? ` / ${formatNumber(scale[1])}` : "");
  return badge(/rating|star/i.test(feedbackType) && "star", `${feedbackType} ${figure}`);
}
