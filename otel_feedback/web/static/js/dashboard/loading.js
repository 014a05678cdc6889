// How the cards keep current.
import { ON_FEEDBACK, POLL_MS } from "../lib/load.js";

/** Options for `useLoad`: for what follows from the feedback, and for what also changes without any. */
export const FIGURES = { ...ON_FEEDBACK, everyMs: 2 * POLL_MS };
export const NOW_AND_THEN = { everyMs: 10_000 };

/** For a card that loads after the figures: what it found for other filters must not stand beside the new ones. */
export const withoutStale = (result) => (result.loading ? { ...result, data: undefined } : result);
