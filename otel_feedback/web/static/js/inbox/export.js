// Saving the view as a file. Where the file would differ from the rows on the screen, the reader is told how.
import { getFile } from "../lib/api.js";
import { forPublicRoutes } from "../lib/filters.js";
import { plural } from "../lib/format.js";
import { html, useState } from "../lib/preact.js";
import { Dialog } from "../ui/dialog.js";
import { Icon } from "../ui/icon.js";
import { toast, toastFailure } from "../ui/toasts.js";

// Those with `unsuited` have a row for each answer that suits them. The others have one for each record.
const FORMATS = {
  csv: { name: "CSV", about: "Each record, for a spreadsheet" },
  dataset: { name: "Dataset", about: "Each record with its question, answer and correction" },
  jsonl: { name: "JSON Lines", about: "Each record, to import elsewhere" },
  parquet: { name: "Parquet", about: "Each record, for a data frame or a warehouse" },
  sft: { name: "SFT", about: "Liked or corrected answers, for fine-tuning", unsuited: "neither liked nor corrected" },
  dpo: { name: "DPO", about: "Each corrected answer beside its correction", unsuited: "not corrected" },
  kto: { name: "KTO", about: "Answers as good or bad", unsuited: "without a vote" },
};
const AT_HAND = ["csv", "dataset"];
const LEFT_OUT = { disagreed: "that people disagree on", missing: "without their text", cut: "with cut text" };
const COUNTS_BYTES = 1000;

function save(blob, name) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export async function download(format, query) {
  const { unsuited } = FORMATS[format];
  const file = await getFile("/export", [...query, ["format", format], ...(unsuited ? [["counts", true]] : [])]);
  if (!unsuited) return save(file, file.name);
  // The counts are one more line at the end, in ASCII.
  const [line] = (await file.slice(-COUNTS_BYTES).text()).match(/[^\n]*\n?$/);
  const { rows, leftOut } = JSON.parse(line);
  save(file.slice(0, -line.length), file.name);
  const reasons = Object.entries({ ...LEFT_OUT, unsuited }).filter(([reason]) => leftOut[reason]);
  const others = reasons.map(([reason, text]) => `${plural(leftOut[reason], "answer")} ${text}`).join(", ");
  toast(`Exported ${plural(rows, "row")}.${others && ` Left out: ${others}.`}`, { lasting: !!others });
}

/** `rows` is the queue's data. */
export function Exports({ query, rows }) {
  const [busy, setBusy] = useState(false);
  const [asking, setAsking] = useState(null); // "format", or the format whose rows are in question
  const close = () => setAsking(null);
  const strays = rows?.items.filter((item) => !item.inView).length;

  async function start(format, filters) {
    close();
    setBusy(true);
    const whose = rows.peopleOnly && !filters.some(([name]) => name === "evaluator") ? [["evaluator", false]] : [];
    await download(format, [...forPublicRoutes(filters), ...whose]).catch(toastFailure);
    setBusy(false);
  }
  const choose = (format) => (strays ? setAsking(format) : start(format, query));
  const button = (format) => html`
    <button type="button" aria-label=${`Export as ${FORMATS[format].name}`} disabled=${busy || !rows}
      onClick=${() => choose(format)}>
      <${Icon} name="download" />${FORMATS[format].name}
    </button>
  `;
  const anyStatus = query.filter(([name]) => name !== "reviewStatus");
  return html`
    ${AT_HAND.map(button)}
    <button type="button" disabled=${busy || !rows} onClick=${() => setAsking("format")}>More formats</button>
    ${asking === "format" && html`
      <${Dialog} title="Export this view" onClose=${close}>
        <p class="muted">An export covers all that matches the filters, also below the rows that are loaded.</p>
        <div class="formats">
          ${Object.entries(FORMATS).map(([format, { about }]) => html`${button(format)}<span>${about}</span>`)}
        </div>
      <//>
    `}
    ${asking in FORMATS && html`
      <${Dialog} title="The export would differ from the list" onClose=${close}>
        <p>
          The list still shows ${plural(strays, "row")} whose review status has changed. This view's export leaves such
          rows out. You can instead export all that matches the other filters, reviewed or not.
        </p>
        <div class="actions">
          <button type="button" onClick=${() => start(asking, query)}>Export without them</button>
          <button type="button" class="primary" onClick=${() => start(asking, anyStatus)}>
            Export reviewed or not
          </button>
        </div>
      <//>
    `}
  `;
}
