import { DIMENSIONS, FILTER_NAMES, LIST_FACTS, narrowed, NUMBER_FACTS } from "../lib/filters.js";
import { formatCost, formatDuration, formatNumber } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { link } from "../lib/router.js";
import { Icon } from "../ui/icon.js";

const FIELDS = [...Object.keys(DIMENSIONS), "userId", "threadId", "sessionId", ...Object.keys(LIST_FACTS)];
const FORMATS = { durationMs: formatDuration, cost: formatCost };

/** The context and facts of a record or span. Each text leads to the inbox, filtered by it on top of `params`. */
export function Facts({ of, params = { status: "all" } }) {
  const name = (field) =>
    field === "entityName" && of.entityType !== "agent" ? (of.entityType ?? "Entity") : FILTER_NAMES[field];
  const texts = FIELDS.flatMap((field) => [of[field] ?? []].flat().map((value) => [field, value]));
  const numbers = Object.entries(NUMBER_FACTS).filter(([field]) => of[field] != null);
  return html`
    <div class="facts">
      ${texts.map(([field, value]) => html`
        <a class=${field === "failedTools" ? "fact bad" : "fact"} href=${link("inbox", narrowed(params, field, value))}>
          <span>${name(field)}</span> <b>${value}</b>
        </a>
      `)}
      ${numbers.map(([field, text]) => html`
        <span class="fact"><span>${text}</span> <b>${(FORMATS[field] ?? formatNumber)(of[field])}</b></span>
      `)}
    </div>
  `;
}

/** The same trace in the team's own tracing tool, if one is configured. */
export const TracingToolLink = ({ href }) =>
  href && html`<a class="button" href=${href} target="_blank"><${Icon} name="outside" />Tracing tool</a>`;
