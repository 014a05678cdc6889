// The inbox's toolbar. Its rows, summary and exports all follow from the one query made here.
import { apiQuery } from "../lib/filters.js";
import { useKeys } from "../lib/keys.js";
import { usePeriod } from "../lib/period.js";
import { html, useEffect, useRef, useState } from "../lib/preact.js";
import { changed, go, link } from "../lib/router.js";
import { Dialog, submitted } from "../ui/dialog.js";
import { Filters, PeriodPicker } from "../ui/filter-bar.js";
import { Icon } from "../ui/icon.js";
import { Tabs } from "../ui/tabs.js";
import { Exports } from "./export.js";
import { useQueue } from "./queue.js";
import { Workspace } from "./workspace.js";

const STATUSES = [
  ["needs-review", "Needs review"],
  ["reviewed", "Reviewed"],
  ["all", "All"],
];
const SHORTCUTS = {
  j: "Next item",
  k: "Previous item",
  J: "Scroll the item down",
  K: "Scroll the item up",
  t: "Show or hide tool calls and earlier turns",
  e: "Mark reviewed, or undo it",
  c: "Correct the answer",
  "1–9": "Apply a label, if the server declares any",
  l: "Next type of label",
  o: "Open the trace",
  "/": "Search",
  "?": "This list",
};

export function Inbox({ params }) {
  const [showingKeys, setShowingKeys] = useState(false);
  const asked = params.get("status") ?? params.get("reviewStatus");
  const [status] = STATUSES.find(([name]) => name === asked) ?? STATUSES[0];
  const period = usePeriod(params);
  const query = apiQuery(status === "all" ? params : changed(params, { reviewStatus: status }), period);
  const view = link("inbox", params, { item: null });
  const queue = useQueue(view, query, params.get("item"));
  const show = (changes) => go(link("inbox", params, { ...changes, item: null }));
  const toolbar = params.has("item") ? "toolbar yielding" : "toolbar"; // on a phone, an open item has the screen
  useKeys({ "?": () => setShowingKeys(true) });
  return html`
    <div class=${toolbar}>
      <h1>Inbox</h1>
      <${Tabs} look="segments" label="Review status" options=${STATUSES} value=${status}
        onChange=${(value) => show({ status: value })} />
      <span class="spacer" />
      <${Exports} query=${query} rows=${queue.data} />
      <button type="button" class="quiet wide-only" onClick=${() => setShowingKeys(true)}>
        Shortcuts <kbd>?</kbd>
      </button>
    </div>
    <div class=${toolbar}>
      <${Search} text=${params.get("search") ?? ""} onSearch=${(text) => show({ search: text || null })} />
      <${PeriodPicker} view="inbox" params=${params} period=${period} allowAll />
      <${Filters} view="inbox" params=${params} own=${["search"]} />
    </div>
    <${Workspace} key=${view} params=${params} query=${query} queue=${queue} />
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
      <input ref=${input} name="words" type="search" aria-label="Search comments and text values"
        placeholder="Search comments and text values" onInput=${(event) => event.target.value || onSearch("")} />
    </form>
  `;
}
