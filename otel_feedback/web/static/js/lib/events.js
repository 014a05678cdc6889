import { useLayoutEffect } from "./preact.js";

/** Gives the window's events to the first render's `handler`. It listens before the paint, so that none is missed. */
export function useEvent(name, handler) {
  useLayoutEffect(() => {
    addEventListener(name, handler);
    return () => removeEventListener(name, handler);
  }, []);
}
