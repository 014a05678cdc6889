// Between the address's filters and the JSON ones in requests and replies. service/review/addresses.py is the server's.
import { LIST_FILTERS, OBJECT_FILTERS } from "../../generated/filters.js";
import { apiQuery, forPublicRoutes } from "./filters.js";
import { asText } from "./format.js";
import { changed, link } from "./router.js";

const NESTED = /^(\w+)(?:\[(.*)\]|\.(.+))$/s;

/** Numbers and flags stay text, which the server reads. */
export function jsonFilters(params, period) {
  const filters = Object.create(null);
  for (const [parameter, value] of forPublicRoutes(apiQuery(params, period))) {
    const [, name = parameter, bracketed, key = bracketed] = parameter.match(NESTED) ?? [];
    if (LIST_FILTERS.includes(name)) (filters[name] ??= []).push(...(key === undefined ? JSON.parse(value) : [value]));
    else if (key !== undefined) filters[name] = { ...filters[name], [key]: value };
    else filters[name] = OBJECT_FILTERS.includes(name) && value.startsWith("{") ? JSON.parse(value) : value;
  }
  return filters;
}

/** The inbox with exactly the records that a reply's `filters` select, laid over those in `params`. */
export function recordsLink(params, { timestamp, ...filters }) {
  const next = new URLSearchParams([...params].filter(([name]) => !(name.match(/^\w*/)[0] in filters)));
  for (const [name, given] of Object.entries(filters))
    for (const [parameter, value] of parametersOf(name, given))
      if (value != null) next.append(parameter, asText(value));
  if (!next.has("feedbackSource") && !next.has("evaluator")) next.set("evaluator", "any");
  return link("inbox", timestamp ? changed(next, periodOf(timestamp)) : next, { status: "all" });
}

function parametersOf(name, given) {
  if (Array.isArray(given)) return given.map((value) => [name, value]);
  if (!given || typeof given !== "object" || name === "disagreement") return [[name, given]];
  return Object.entries(given).map(([key, value]) => [`${name}.${key}`, value]);
}

function periodOf({ start, end, startExclusive, endExclusive }) {
  const iso = (time, later) => (time == null ? null : new Date(+new Date(time) + (later ? 1 : 0)).toISOString());
  return { range: null, from: iso(start, startExclusive), to: iso(end, !endExclusive) };
}
