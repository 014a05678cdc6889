import { ask } from "./api.js";
import { LIVE, useLoad } from "./load.js";
import { typedName } from "./session.js";
import { randomId, stored } from "./storage.js";

const browser = stored("browser");
if (!browser.get()) browser.set(randomId());

/** Tells the server which item is open here. Returns the other readers' names, by the item that they have open. */
export function usePresence(item = "") {
  const visit = (signal) =>
    ask("/review/presence", { browser: browser.get() ?? "", item, author: typedName.get() }, [], signal);
  return useLoad(item, visit, LIVE).data ?? {};
}
