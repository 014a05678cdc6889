// The inbox's toolbar. Its rows, summary and exports all follow from the one query made here.
import { download } from "../lib/api.js";
import { apiQuery } from "../lib/filters.js";
import { useKeys } from "../lib/keys.js";
import { readPeriod } from "../lib/period.js";
import { html, useEffect, useRef, useState } from "../lib/preact.js";
import { go, link } from "../lib/router.js";
import { Dialog, submitted } from "../ui/dialog.js";
import { Filters, PeriodPicker } from "../ui/filter-bar.js";
import { Icon } from "../ui/icon.js";
import { Tabs } from "../ui/tabs.js";
import { toastFailure } from "../ui/toasts.js";
import { Workspace } from "./workspace.js";

const STATUSES = [
  ["needs-review", "Needs review"],
  ["reviewed", "Reviewed"],
  ["all", "All"],
];
const EXPORTS = [
  ["csv", "CSV", "feedback.csv"],
  ["dataset", "Dataset", "dataset.jsonl"],
];
const SHORTCUTS = {
  j: "Next item",
  k: "Previous item",
  e: "Mark reviewed, or undo it",
  c: "Correct the answer",
  o: "Open the trace",
  "/": "Search",
  "?": "This list",
};

export function Inbox({ params }) {
  const [showingKeys, setShowingKeys] = useState(false);
  const status = params.get("status") ?? "needs-review";
  const period = readPeriod(params);
  const query = [...apiQuery(params, period), ...(status === "all" ? [] : [["reviewStatus", status]])];
  const show = (changes) => go(link("inbox", params, { ...changes, item: null }));
  const toolbar = params.has("item") ? "toolbar yielding" : "toolbar"; // on a phone, an open item has the screen
  useKeys({ "?": () => setShowingKeys(true) });
  return html`
    <div class=${toolbar}>
      <h1>Inbox</h1>
      <${Tabs} look="segments" label="Review status" options=${STATUSES} value=${status}
        onChange=${(value) => show({ status: value })} />
      <span class="spacer" />
      ${EXPORTS.map((kind) => html`<${Export} kind=${kind} query=${query} />`)}
      <button type="button" class="quiet wide-only" onClick=${() => setShowingKeys(true)}>
        Shortcuts <kbd>?</kbd>
      </button>
    </div>
    <div class=${toolbar}>
      <${Search} text=${params.get("comment") ?? ""} onSearch=${(text) => show({ comment: text || null })} />
      <${PeriodPicker} view="inbox" params=${params} period=${period} allowAll />
      <${Filters} view="inbox" params=${params} own=${["comment"]} />
    </div>
    <${Workspace} key=${link("inbox", params, { item: null })} params=${params} query=${query} />
    ${showingKeys && html`
      <${Dialog} title="Keyboard shortcuts" onClose=${() => setShowingKeys(false)}>
        <dl class="shortcuts">
          ${Object.entries(SHORTCUTS).map(([key, text]) => html`<dt><kbd>${key}</kbd></dt><dd>${text}</dd>`)}
        </dl>
      <//>
    `}
  `;
}

function Search({ text, onSearch }) {
  const input = useRef();
  useEffect(() => {
    input.current.value = text;
  }, [text]);
  useKeys({ "/": () => input.current.select() });
  const submit = submitted(({ words }) => {
    onSearch(words.trim());
    input.current.blur(); // back to the shortcuts
  });
  return html`
    <form class="search" role="search" onSubmit=${submit}>
      <${Icon} name="search" />
      <input ref=${input} name="words" type="search" aria-label="Search comments" placeholder="Search comments"
        onInput=${(event) => event.target.value || onSearch("")} />
    </form>
  `;
}

function Export({ kind: [format, name, fileName], query }) {
  const [busy, setBusy] = useState(false);
  async function start() {
    setBusy(true);
    await download("/export", [...query, ["format", format]], fileName).catch(toastFailure);
    setBusy(false);
  }
  return html`
    <button type="button" aria-label=${`Export as ${name}`} disabled=${busy} onClick=${start}>
      <${Icon} name="download" />${name}
    </button>
  `;
}
