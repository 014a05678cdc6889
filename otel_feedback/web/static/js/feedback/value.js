// A feedback value, shown on its type's own scale.
import { formatNumber } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { Icon } from "../ui/icon.js";

export function toneOf(value, scale) {
  const middle = scale && (scale[0] + scale[1]) / 2;
  return !scale || value === middle ? "neutral" : value < middle ? "bad" : "good";
}

export function Value({ record: { feedbackType, value }, scale }) {
  const badge = (tone, icon, text) =>
    html`<span class=${`badge ${tone}`}>${icon && html`<${Icon} name=${icon} />`}<span>${text}</span></span>`;
  if (typeof value === "string")
    return badge("neutral", feedbackType === "correction" ? "edit" : "comment", feedbackType);
  const tone = toneOf(value, scale);
  if (/thumb/i.test(feedbackType) && scale?.includes(value)) {
    const way = tone === "good" ? "up" : "down";
    return badge(tone, way, `${feedbackType} ${way}`);
  }
  const figure = formatNumber(value) + (scale?.[0] >= 0 ? ` / ${formatNumber(scale[1])}` : "");
  return badge(tone, /rating|star/i.test(feedbackType) && "star", `${feedbackType} ${figure}`);
}
