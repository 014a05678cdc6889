// Loading data into components, and keeping it current.
import { get } from "./api.js";
import { useEffect, useRef, useState } from "./preact.js";

const POLL_MS = 3000;

/** For figures that take a scan of the store. */
export const SLOW_POLL_MS = 30_000;

/**
 * Runs `load(signal)` whenever `key` changes. Until it answers, the data of the last key stays, with `loading` set.
 * `reload` refreshes the data without setting it.
 */
export function useLoad(key, load) {
  const [result, setResult] = useState({});
  const [attempt, setAttempt] = useState(0);
  useEffect(() => {
    const abort = new AbortController();
    const settle = (outcome) =>
      abort.signal.aborted || setResult((last) => ({ ...(last.key === key && { data: last.data }), key, ...outcome }));
    load(abort.signal).then(
      (data) => settle({ data }),
      (error) => settle({ error }),
    );
    return () => abort.abort();
  }, [key, attempt]);
  const loading = result.key !== key;
  return {
    data: result.data,
    error: loading ? undefined : result.error,
    loading,
    reload: () => setAttempt((n) => n + 1),
  };
}

export const useGet = (path, query = []) =>
  useLoad(`${path}?${new URLSearchParams(query)}`, (signal) => get(path, query, signal));

/** The latest value, for callbacks that outlive a render. */
export function useLatest(value) {
  const ref = useRef();
  ref.current = value;
  return ref;
}

/** Calls `tick` now and then while the tab is visible, never twice at once. Returns the last call's error. */
export function usePoll(tick, everyMs = POLL_MS) {
  const latest = useLatest({ tick, everyMs });
  const [error, setError] = useState(null);
  useEffect(() => {
    let timer = setTimeout(run, everyMs);
    async function run() {
      try {
        if (!document.hidden) await latest.current.tick();
        setError(null);
      } catch (failure) {
        setError(failure);
      }
      timer &&= setTimeout(run, latest.current.everyMs);
    }
    return () => {
      clearTimeout(timer);
      timer = null;
    };
  }, []);
  return error;
}

/** Calls `refresh` when any feedback has changed. Asking costs the server one lookup. */
export function useChanges(refresh, everyMs) {
  const seen = useRef();
  return usePoll(async () => {
    const { deltaCursor } = await get("/feedback", { mode: "delta" });
    if (deltaCursor !== seen.current) await refresh();
    seen.current = deltaCursor;
  }, everyMs);
}
