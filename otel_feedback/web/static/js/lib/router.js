// The view and its filters live in the address's fragment, which no server or proxy logs.
import { useEvent } from "./events.js";
import { useState } from "./preact.js";

function readRoute() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { view: view || "dashboard", params: new URLSearchParams(query) };
}

export function useRoute() {
  const [route, setRoute] = useState(readRoute);
  useEvent("hashchange", () => setRoute(readRoute()));
  return route;
}

/** A copy of `params` with some of them set, or removed by null. */
export function changed(params, changes) {
  const next = new URLSearchParams(params);
  for (const [name, value] of Object.entries(changes)) {
    if (value == null) next.delete(name);
    else next.set(name, value);
  }
  return next;
}

export function link(view, params, changes = {}) {
  const query = changed(params, changes).toString();
  return `#/${view}${query && "?"}${query}`;
}

export const traceLink = (id, changes) => link("trace", { id }, changes);

export function go(href) {
  location.hash = href;
}

/** For moves within a view, which the Back button should pass over. */
export function replace(href) {
  history.replaceState(null, "", href);
  dispatchEvent(new Event("hashchange"));
}
