// How the cards keep current.
import { ask } from "../lib/api.js";
import { ON_FEEDBACK, POLL_MS, useLoad } from "../lib/load.js";

/** Options for `useLoad`: for what follows from the feedback, and for what also changes without any. */
export const FIGURES = { ...ON_FEEDBACK, everyMs: 2 * POLL_MS };
export const NOW_AND_THEN = { everyMs: 10_000 };

/**
 * For a card that loads after the figures. What it found for other filters is dropped, so that it never stands beside
 * the new ones. Without a `request`, nothing is asked.
 */
export function useAnswer(path, request, options) {
  const result = useLoad(JSON.stringify(request), async (signal) => request && ask(path, request, [], signal), options);
  return result.loading ? { ...result, data: undefined } : result;
}
