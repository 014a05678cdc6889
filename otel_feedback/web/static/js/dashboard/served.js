// The answers served in the period, where they can honestly be set against the votes.
import { ANSWER_FILTERS, filtersOf } from "../lib/filters.js";
import { jsonFilters } from "../lib/json-filters.js";
import { changed } from "../lib/router.js";
import { NOW_AND_THEN, useAnswer } from "./loading.js";
import { ANY_TYPE } from "./types.js";

const HOUR_MS = 3_600_000;
const MOST_OVERLAP = 1.05;
const LEAST_COVERED = 0.8;

/** Answers are counted by a few fields and by the hour, so the whole hours must be close to the period. */
function isCountable(params, { start, end }) {
  const hours = Math.ceil(end / HOUR_MS) - Math.floor(start / HOUR_MS);
  return (
    hours * HOUR_MS <= MOST_OVERLAP * (end - start) &&
    filtersOf(params).every(([name, value]) => ANSWER_FILTERS.includes(name === "unset" ? value : name))
  );
}

/**
 * `{answers, rated, coversVotes}`, or null while there is no such figure. With far more votes than rated answers, the
 * votes are on answers that were never counted, as after an import.
 */
export function useServed(params, period, { byEvaluator, current }) {
  const others = changed(params, { ...ANY_TYPE, evaluator: null });
  const request = !byEvaluator && isCountable(others, period) && { filters: jsonFilters(others, period) };
  const { data } = useAnswer("/answers/breakdown", request, NOW_AND_THEN);
  const [total] = (!data?.pending && data?.groups) || [];
  return total ? { ...total, coversVotes: total.rated >= LEAST_COVERED * current.count } : null;
}
