import { useEvent } from "./events.js";
import { useLatest } from "./load.js";

const REPEATING = ["j", "k", "J", "K", "PageDown", "PageUp"];

// A held key acts once, and types nothing into the field that it has opened.
let spent = null;
function watchRepeats(event) {
  if (!event.repeat) spent = null;
  if (event.key !== spent) return;
  event.preventDefault();
  event.stopPropagation();
}
addEventListener("keydown", watchRepeats, { capture: true });

/** Single-key shortcuts, by `event.key`. They rest while the reader types or a dialog is open. */
export function useKeys(actions) {
  const latest = useLatest(actions);
  useEvent("keydown", (event) => {
    const busy = event.target.closest("input, textarea, select") || document.querySelector("dialog[open]");
    const action = latest.current[event.key];
    if (busy || !action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    if (!REPEATING.includes(event.key)) spent = event.key;
    action(event);
  });
}
