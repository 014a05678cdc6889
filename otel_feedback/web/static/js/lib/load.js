// Loading data into components, and keeping it current.
import { get } from "./api.js";
import { useEffect, useLayoutEffect, useRef, useState } from "./preact.js";

export const POLL_MS = 3000;
const REST_FACTOR = 5; // a slow read is followed by a longer pause, so that an open tab never keeps a server busy
const latestStamps = new WeakMap();

/**
 * Runs `load(signal, last)` whenever `key` changes. Until it answers, the data of the last key stays, with `loading`
 * set. `reload` reads again, never twice at once, and resolves when a read that began after the call has been shown.
 *
 * With `everyMs` it also reads again that often while the tab is visible, and after each of this tab's writes.
 * With `stamp`, a cheap function whose result changes with the data, it skips the reads that would bring nothing new.
 */
export function useLoad(key, load, { everyMs, stamp } = {}) {
  const [result, setResult] = useState({});
  const latest = useLatest({ load, everyMs, stamp });
  const reload = useRef();
  useLayoutEffect(() => {
    const abort = new AbortController();
    const { signal } = abort;
    let [running, queued, timer, last] = [Promise.resolve(), null, null, {}];

    async function read() {
      const { load, stamp } = latest.current;
      const began = performance.now();
      queued = null;
      clearTimeout(timer);
      try {
        // Any stamp from before a read will do for it, so a first read need not wait for a new one.
        const now = (!last.stamp && latestStamps.get(stamp)) || (await stamp?.(signal));
        if (stamp) latestStamps.set(stamp, now);
        const data = stamp && now === last.stamp ? last.data : await load(signal, last.data);
        last = { data, stamp: now };
        if (!signal.aborted) setResult({ key, data });
      } catch (error) {
        if (!signal.aborted) setResult({ key, data: last.data, error });
        if (error.status === 401) return; // asking again would only fill the server's count of refused keys
      }
      const pauseMs = Math.min(REST_FACTOR * (performance.now() - began), 20 * POLL_MS);
      if (everyMs && !signal.aborted) timer = setTimeout(poll, Math.max(latest.current.everyMs, pauseMs));
    }
    const again = () => (queued ??= running = running.then(read));
    const poll = () => document.hidden || again();

    reload.current = again;
    again();
    if (everyMs) {
      addEventListener("written", again, { signal });
      document.addEventListener("visibilitychange", poll, { signal });
    }
    return () => (abort.abort(), clearTimeout(timer));
  }, [key]);
  const loading = result.key !== key;
  return { data: result.data, error: loading ? undefined : result.error, loading, reload: () => reload.current() };
}

export const useGet = (path, query = [], options = {}) =>
  useLoad(`${path}?${new URLSearchParams(query)}`, (signal) => get(path, query, signal), options);

/** Options for `useLoad`: read again each time. */
export const LIVE = { everyMs: POLL_MS };

/** Options for `useLoad`: read again when any feedback has changed. Asking costs the server one lookup. */
export const ON_FEEDBACK = {
  ...LIVE,
  stamp: async (signal) => (await get("/feedback", { mode: "delta" }, signal)).deltaCursor,
};

/** The latest value, for callbacks that outlive a render. */
export function useLatest(value) {
  const ref = useRef();
  ref.current = value;
  return ref;
}

/** Draws the component again now and then, for what follows the clock. */
export function useClock() {
  const [, redraw] = useState();
  useEffect(() => {
    const timer = setInterval(() => redraw(Date.now()), POLL_MS);
    return () => clearInterval(timer);
  }, []);
}
