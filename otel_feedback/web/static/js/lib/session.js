import { createContext, useContext } from "./preact.js";
import { stored } from "./storage.js";

export const Session = createContext();

/** On a server without keys, the name that the reviewer typed. */
export const typedName = stored("author");

/** `name` is who signed in, and null on a server without keys. `memory` outlives a view, but not the sign-in. */
export function useSession() {
  const session = useContext(Session);
  const may = (scope) => session.scopes.includes(scope);
  return { ...session, may, mayRemark: may("review") || may("write") };
}
