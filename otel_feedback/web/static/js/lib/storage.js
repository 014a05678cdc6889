// What the browser keeps. Names hold the page's path, since one host may serve several servers' pages.
import { useEvent } from "./events.js";
import { useState } from "./preact.js";

export function stored(name, area = localStorage) {
  const key = `otel-feedback${location.pathname}${name}`;
  return {
    get: () => JSON.parse(area.getItem(key)),
    /** Null removes it. */
    set(value) {
      if (value === null) area.removeItem(key);
      else area.setItem(key, JSON.stringify(value));
      dispatchEvent(new StorageEvent("storage", { key })); // the browser tells only the other tabs
    },
  };
}

/** The value of a `stored`, kept current with every tab. */
export function useStored(item) {
  const [, redraw] = useState();
  useEvent("storage", redraw);
  return item.get();
}

/** `crypto.randomUUID` is missing on plain HTTP. */
export const randomId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
