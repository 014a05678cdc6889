import { createContext, useContext } from "./preact.js";

export const Session = createContext();

/** `name` is the key's, and null on a server without keys. `memory` outlives a view, but not the sign-in. */
export function useSession() {
  const session = useContext(Session);
  return { ...session, may: (scope) => session.scopes.includes(scope) };
}
