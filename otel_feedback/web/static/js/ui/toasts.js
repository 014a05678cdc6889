// Brief word on how an action went.
import { useEvent } from "../lib/events.js";
import { html, useEffect, useState } from "../lib/preact.js";
import { IconButton } from "./icon.js";

const SHOWN_MS = 4000;

/** One that is `lasting` stays until it is dismissed. */
export const toast = (text, { failed = false, lasting = failed } = {}) =>
  dispatchEvent(new CustomEvent("toast", { detail: { text, failed, lasting } }));
export const toastFailure = (error) => toast(error.message, { failed: true });

export function Toasts() {
  const [shown, setShown] = useState(null);
  useEvent("toast", (event) => setShown(event.detail));
  useEffect(() => {
    const timer = shown && !shown.lasting && setTimeout(() => setShown(null), SHOWN_MS);
    return () => clearTimeout(timer);
  }, [shown]);
  return html`
    <div class="toasts" role="status">
      ${shown && html`
        <div class=${shown.failed ? "toast bad" : "toast"}>
          ${shown.text}
          ${shown.lasting && html`<${IconButton} name="close" label="Dismiss" onClick=${() => setShown(null)} />`}
        </div>
      `}
    </div>
  `;
}
