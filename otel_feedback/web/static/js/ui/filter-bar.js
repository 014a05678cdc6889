// The controls that put a period and filters into the address.
import { ask } from "../lib/api.js";
import { BOUNDS, CHOICES, describeFilters, FILTER_NAMES, narrowed, without } from "../lib/filters.js";
import { useGet, useLoad } from "../lib/load.js";
import { describePeriod, periodParams, RANGES, startOfDay } from "../lib/period.js";
import { html, useId, useState } from "../lib/preact.js";
import { go, link } from "../lib/router.js";
import { Dialog, submitted } from "./dialog.js";
import { Icon } from "./icon.js";

export function PeriodPicker({ view, params, period, allowAll }) {
  const [picking, setPicking] = useState(false);
  const show = (changes) => go(link(view, params, { range: null, from: null, to: null, item: null, ...changes }));
  const choose = ({ target: { value } }) => (value === "pick" ? setPicking(true) : show({ range: value || null }));
  const pick = submitted((days) => {
    const [start, last] = Object.values(days)
      .sort()
      .map((day) => Date.parse(`${day}T00:00`));
    setPicking(false);
    show(periodParams({ start, end: startOfDay(last, 1) }));
  });
  return html`
    <select aria-label="Period" value=${period ? (period.range ?? "custom") : ""} onChange=${choose}>
      ${allowAll && html`<option value="">All time</option>`}
      ${Object.entries(RANGES).map(([range, text]) => html`<option value=${range}>${text}</option>`)}
      ${period && !period.range && html`<option value="custom">${describePeriod(period)}</option>`}
      <option value="pick">Choose dates…</option>
    </select>
    ${picking && html`
      <${Dialog} title="Choose dates" onClose=${() => setPicking(false)}>
        <form class="stack" onSubmit=${pick}>
          <label>First day<input type="date" name="first" min="2000-01-01" max="2200-01-01" required /></label>
          <label>Last day<input type="date" name="last" min="2000-01-01" max="2200-01-01" required /></label>
          <div class="actions"><button class="primary">Show</button></div>
        </form>
      <//>
    `}
  `;
}

/**
 * `own` names the filters that the view has other controls for, and `offered` the only ones that it takes.
 * `href` gives the address for a changed copy of `params`.
 */
export function Filters({ view, params, own = [], offered, href = (next) => link(view, next) }) {
  const [adding, setAdding] = useState(false);
  const fields = Object.entries({ ...FILTER_NAMES, metadata: "Metadata" }).filter(
    ([name]) => offered?.includes(name) ?? !own.includes(name),
  );
  const add = (name, value) => {
    setAdding(false);
    go(href(narrowed(params, name, value)));
  };
  const chip = ({ name, value, title, text }) => html`
    <a class="chip" href=${href(without(params, name, value))} title="Remove this filter">
      <span>${title}</span> <b>${name === "theme" ? html`<${ThemeName} id=${value} />` : text}</b>
      <${Icon} name="close" />
    </a>
  `;
  return html`
    ${describeFilters(params).filter(({ name }) => !own.includes(name)).map(chip)}
    <button type="button" class="quiet" onClick=${() => setAdding(true)}><${Icon} name="plus" />Filter</button>
    ${adding && html`<${FilterForm} fields=${fields} onAdd=${add} onClose=${() => setAdding(false)} />`}
  `;
}

function ThemeName({ id }) {
  const { data, loading } = useLoad(id, (signal) => ask("/feedback/themes", { filters: { theme: id } }, [], signal));
  return id === "other" ? "none" : loading ? "…" : (data?.themes[0]?.name ?? id);
}

/** Suggestions come from the latest records, which costs the same however many there are. */
export const useRecentRecords = () => useGet("/feedback", { perPage: 100 }).data?.feedback ?? [];
export const metadataKeys = (records) => records.flatMap((record) => Object.keys(record.metadata ?? {}));

export function Suggesting({ from, ...props }) {
  const id = useId();
  const texts = [...new Set(from.filter((value) => value != null && typeof value !== "object"))].sort();
  return html`
    <input list=${id} autocomplete="off" required ...${props} />
    <datalist id=${id}>${texts.map((text) => html`<option value=${text} />`)}</datalist>
  `;
}

function FilterForm({ fields, onAdd, onClose }) {
  const [field, setField] = useState("entityName");
  const [key, setKey] = useState("");
  const records = useRecentRecords();
  const isMetadata = field === "metadata";
  return html`
    <${Dialog} title="Add a filter" onClose=${onClose}>
      <form class="stack"
        onSubmit=${submitted(({ value }) => onAdd(isMetadata ? `metadata.${key.trim()}` : field, value.trim()))}>
        <label>Field
          <select value=${field} onChange=${(event) => setField(event.target.value)}>
            ${fields.map(([name, text]) => html`<option value=${name}>${text}</option>`)}
          </select>
        </label>
        ${isMetadata && html`
          <label>
            Key<${Suggesting} from=${metadataKeys(records)} onInput=${(event) => setKey(event.target.value)} />
          </label>
        `}
        <${FilterValue} field=${field}
          seen=${records.flatMap((record) => (isMetadata ? record.metadata?.[key] : record[field]))} />
        <div class="actions"><button class="primary">Add filter</button></div>
      </form>
    <//>
  `;
}

function FilterValue({ field, seen }) {
  if (field in BOUNDS)
    return html`
      <label>
        ${field.startsWith("durationMs") ? "Milliseconds" : "Number"}
        <input name="value" type="number" step="any" required />
      </label>
    `;
  if (field in CHOICES)
    return html`
      <label>
        Equals
        <select name="value">
          ${Object.entries(CHOICES[field]).map(([value, text]) => html`<option value=${value}>${text}</option>`)}
        </select>
      </label>
    `;
  return html`<label>Equals<${Suggesting} name="value" from=${seen} /></label>`;
}
