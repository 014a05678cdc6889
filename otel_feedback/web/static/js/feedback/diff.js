import { useLoad } from "../lib/load.js";
import { html, useMemo } from "../lib/preact.js";

const TIMEOUT_MS = 200;

/** A correction against the answer, word by word. Texts too unlike to compare quickly show as one replacement. */
export function Diff({ before, after }) {
  const ready = useLoad("diff", () => import("../../vendor/diff/diff.js")).data;
  const parts = useMemo(() => {
    if (!ready || !before) return [{ value: after }];
    const whole = [
      { value: before, removed: true },
      { value: after, added: true },
    ];
    return globalThis.Diff.diffWords(before, after, { timeout: TIMEOUT_MS }) ?? whole;
  }, [ready, before, after]);
  const show = ({ value, added, removed }) =>
    added ? html`<ins>${value}</ins>` : removed ? html`<del>${value}</del>` : value;
  return html`<p class="text diff" dir="auto">${parts.map(show)}</p>`;
}
