import { useLatest } from "./load.js";
import { useLayoutEffect } from "./preact.js";

/** Single-key shortcuts, by `event.key`. They rest while the reader types or a dialog is open. */
export function useKeys(actions) {
  const latest = useLatest(actions);
  useLayoutEffect(() => {
    function onKey(event) {
      const busy = event.target.closest("input, textarea, select") || document.querySelector("dialog[open]");
      const action = latest.current[event.key];
      if (busy || !action || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action(event);
    }
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);
}
