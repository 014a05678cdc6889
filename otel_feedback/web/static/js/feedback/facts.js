import { DIMENSIONS, FILTER_NAMES, narrowed } from "../lib/filters.js";
import { html } from "../lib/preact.js";
import { link } from "../lib/router.js";

const FIELDS = [...Object.keys(DIMENSIONS), "userId", "threadId"];

/** The context of a record or span. Each fact leads to the inbox, filtered by it on top of `params`. */
export function Facts({ of, params = { status: "all" } }) {
  const name = (field) =>
    field === "entityName" && of.entityType !== "agent" ? (of.entityType ?? "Entity") : FILTER_NAMES[field];
  const facts = FIELDS.flatMap((field) => [of[field] ?? []].flat().map((value) => [field, value]));
  return html`
    <div class="facts">
      ${facts.map(([field, value]) => html`
        <a class="fact" href=${link("inbox", narrowed(params, field, value))}>
          <span>${name(field)}</span> <b>${value}</b>
        </a>
      `)}
    </div>
  `;
}
