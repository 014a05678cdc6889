// The two sides of a comparison. In the address, `by` says what tells them apart, and `a` and `b` hold their filters.
import { figuresQuery, PAIR } from "../dashboard/types.js";
import { get } from "../lib/api.js";
import { describeFilters, DIMENSIONS, narrowed } from "../lib/filters.js";
import { formatList } from "../lib/format.js";
import { bucketsOf, describePeriod, periodParams } from "../lib/period.js";
import { html } from "../lib/preact.js";
import { changed, go, link } from "../lib/router.js";
import { Filters } from "../ui/filter-bar.js";

export const SIDES = ["a", "b"];
const FIELDS = ["entityVersionId", "model", "experimentId", "entityName"];
export const WAYS = {
  ...Object.fromEntries(FIELDS.map((field) => [field, DIMENSIONS[field]])),
  period: "Period",
  filters: "Any filters",
};

const inOrder = new Intl.Collator(undefined, { numeric: true }).compare;

/** The period and the one before it, each as a single bucket. */
export const edgesOf = (period) => [bucketsOf(period).edges[0], period.start, period.end];

/**
 * `{by, values, sides}`. Unless the address says otherwise, they are the two commonest values of the first field that
 * has two. A side has a `name`, its `own` filters, and the `params` and `period` that select its records.
 */
export async function loadSides(address, selected, period, signal) {
  const side = (own, name = nameOf(own), during = period) => {
    const params = [...own].reduce((all, filter) => narrowed(all, ...filter), selected);
    return { own, name, period: during, params: changed(params, periodParams(during)) };
  };
  const given = SIDES.map((name) => new URLSearchParams(address.get(name) ?? ""));
  const asked = Object.hasOwn(WAYS, address.get("by")) ? address.get("by") : address.has("a") && "filters";
  if (asked === "filters") return { by: asked, sides: given.map((own) => side(own)) };

  for (const by of asked ? FIELDS.filter((field) => field === asked) : FIELDS) {
    const { groups } = await get("/review/groups", [...figuresQuery(selected, edgesOf(period)), ["by", by]], signal);
    const values = groups.map(({ label }) => label).filter((label) => label !== null);
    const commonest = values.slice(0, 2).sort(inOrder);
    const chosen = given.map((own, at) => own.get(by) ?? commonest[at]);
    const sides = !chosen.includes(undefined) && chosen.map((text) => side(new URLSearchParams({ [by]: text }), text));
    if (sides || asked) return { by, values: values.sort(inOrder), sides };
  }
  const [none, previous] = [new URLSearchParams(), { start: edgesOf(period)[0], end: period.start }];
  return { by: "period", sides: [side(none, "the previous one", previous), side(none, "This period")] };
}

function nameOf(own) {
  const filters = describeFilters(own).map(({ title, text }) => `${title} ${text}`);
  return filters.length ? formatList(filters) : "All feedback";
}

/** The control that changes the side at `at`. */
export function SidePicker({ params, by, values, sides, at }) {
  const { own, name, period } = sides[at];
  const href = (next) => link("compare", params, { by, a: sides[0].own, b: sides[1].own, [SIDES[at]]: next });
  if (by === "period") return describePeriod(period);
  if (by === "filters") return html`<${Filters} params=${own} href=${href} own=${PAIR} />`;
  return html`
    <select aria-label=${`${WAYS[by]} ${SIDES[at].toUpperCase()}`} value=${name}
      onChange=${(event) => go(href(new URLSearchParams({ [by]: event.target.value })))}>
      ${[...new Set([...values, name])].map((value) => html`<option value=${value}>${value}</option>`)}
    </select>
  `;
}
