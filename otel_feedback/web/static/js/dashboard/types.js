// A type of feedback from one source, which is what a figure is always about.
import { get } from "../lib/api.js";
import { apiQuery, forPublicRoutes } from "../lib/filters.js";
import { changed } from "../lib/router.js";

export const PAIR = ["feedbackType", "feedbackSource"];
export const ANY_TYPE = { feedbackType: null, feedbackSource: null };

/** As a control's value, and back again as filters. */
export const pairOf = (type) => JSON.stringify(PAIR.map((name) => type[name]));
export const readPair = (pair) => Object.fromEntries(JSON.parse(pair).map((value, at) => [PAIR[at], value]));

/** Those that the other filters leave, people's first and then the commonest. */
export async function loadTypes(params, period, signal) {
  const query = forPublicRoutes(apiQuery(changed(params, ANY_TYPE), period));
  const { types } = await get("/discovery/feedback-types", query, signal);
  return types.toSorted((a, b) => a.isEvaluator - b.isEvaluator);
}

export const chosenType = (types, params) =>
  types.find((one) => PAIR.every((name) => !params.has(name) || params.get(name) === one[name]));

export const withType = (params, { feedbackType, feedbackSource }) => changed(params, { feedbackType, feedbackSource });

/** For `/review/overview` and `/review/groups`. */
export const figuresQuery = (params, edges) => [
  ...apiQuery(params),
  ["type", params.get("feedbackType")],
  ["edges", edges.join()],
];

/** The figures of a type with numbers leave out its text values, and so must the records behind them. */
export const numbersOnly = (params, { count, numericCount }, scale) =>
  scale && numericCount < count && !params.has("value.min") ? changed(params, { "value.min": scale[0] }) : params;
