import { formatList } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { Icon } from "./icon.js";

/** Who else has this open. `brief` gives only their names. */
export function Others({ names, brief }) {
  if (!names) return null;
  const sentence = `${formatList(names)} ${names.length > 1 ? "have" : "has"} this open`;
  return html`
    <span class="badge warn others" title=${sentence}>
      <${Icon} name="eye" /><span>${brief ? names.join(", ") : sentence}</span>
    </span>
  `;
}
