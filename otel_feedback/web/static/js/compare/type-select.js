import { pairOf, readPair } from "../dashboard/types.js";
import { html } from "../lib/preact.js";

export const typeName = ({ feedbackType, feedbackSource }) => `${feedbackType} from ${feedbackSource || "no source"}`;

/** `value` is listed also when the period has none of it. */
export function TypeSelect({ label, types, value, onChange }) {
  const options = new Map([...types, value].map((type) => [pairOf(type), typeName(type)]));
  return html`
    <select aria-label=${label} value=${pairOf(value)} onChange=${(event) => onChange(readPair(event.target.value))}>
      ${[...options].map(([pair, name]) => html`<option value=${pair}>${name}</option>`)}
    </select>
  `;
}

/** The type that `params` name, whether or not the period has any of it. */
export const namedIn = (params) => ({
  feedbackType: params.get("feedbackType") ?? "",
  feedbackSource: params.get("feedbackSource") ?? "",
});
