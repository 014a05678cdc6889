import { Reviewed } from "../feedback/record.js";
import { Value } from "../feedback/value.js";
import { html, useLayoutEffect, useRef } from "../lib/preact.js";
import { Others } from "../ui/others.js";
import { Age } from "../ui/states.js";
import { isReviewed, recordsOf } from "./items.js";

const PREVIEW_CHARS = 240;

export function List({ items, selected, stateOf, onSelect, onMore }) {
  const scroller = useRef();
  useSteadyScroll(scroller);
  useLayoutEffect(() => {
    const row = scroller.current.querySelector("[aria-current]");
    row?.scrollIntoView({ block: "nearest" });
    if (scroller.current.contains(document.activeElement)) row?.focus();
  }, [selected?.key]);
  return html`
    <div class="rows" ref=${scroller}>
      <ul>
        ${items.map((item, at) => html`
          <${Row} key=${item.key} item=${item} ...${stateOf(item)} current=${item === selected}
            tabbable=${selected ? item === selected : at === 0} onClick=${() => onSelect(item)} />
        `)}
      </ul>
      ${onMore && html`<button type="button" class="more" onClick=${onMore}>Show more</button>`}
    </div>
  `;
}

/** Keeps the first visible row where it is when rows come or go above it. Browsers do not, at the very top. */
function useSteadyScroll(scroller) {
  const box = scroller.current;
  const rows = box
    ? [...box.querySelectorAll("li")].filter((row) => row.offsetTop + row.offsetHeight > box.scrollTop)
    : [];
  const before = rows.map((row) => [row, row.offsetTop - box.scrollTop]);
  useLayoutEffect(() => {
    const [row, offset] = before.find(([one]) => one.isConnected) ?? [];
    if (row && row.offsetTop - box.scrollTop !== offset) box.scrollTop = row.offsetTop - offset;
  });
}

function Row({ item, current, tabbable, isNew, isSaving, others, onClick }) {
  const records = recordsOf(item);
  const [worst] = records;
  const { question, answer } = item.exchanges.find(({ isTool }) => !isTool) ?? item.exchanges[0];
  const words = records.map(({ comment, value }) => comment || (typeof value === "string" && value)).find(Boolean);
  const status = isReviewed(item) ? html`<${Reviewed} />` : html`<${Age} time=${worst.timestamp} />`;
  const preview = (kind, text) =>
    text && html`<span class=${`preview ${kind}`} dir="auto">${text.slice(0, PREVIEW_CHARS)}</span>`;
  return html`
    <li>
      <button type="button" class=${isReviewed(item) ? "row done" : "row"} aria-current=${current || undefined}
        tabindex=${tabbable ? 0 : -1} onClick=${onClick}>
        <span class="row-head">
          <${Value} record=${worst} />
          ${item.count > 1 && html`<span class="count">+${item.count - 1}</span>`}
          <span class="origin">${[worst.entityName, worst.model].filter(Boolean).join(" · ")}</span>
          <${Others} names=${others} brief />
          ${isNew && html`<span class="badge accent">New</span>`}
          ${isSaving ? "Saving…" : status}
        </span>
        ${preview("question", question)} ${preview("answer", answer)} ${preview("words", words)}
      </button>
    </li>
  `;
}
