// What a reviewer has typed and not saved. It outlives any form, view or reload, for the life of the tab.
import { useSession } from "../lib/session.js";
import { stored, useStored } from "../lib/storage.js";

const drafts = stored("drafts", sessionStorage);

export const forgetDrafts = () => drafts.set(null);

/** The most exact first. Other conversations may have the same message id. */
function namesOf({ traceId, spanId, messageId, threadId, sessionId }) {
  const inConversation = [threadId, sessionId].filter(Boolean).map((id) => [messageId, id]);
  return [[traceId, spanId ?? null], ...inConversation, [messageId]].filter(([id]) => id);
}

/**
 * The draft for an answer, and a function that merges changes into it.
 * Until its trace came, the answer went by the ids in `formerly`, so the draft may be waiting under those.
 */
export function useDraft(target, formerly = {}) {
  const { tenant, name } = useSession();
  const keys = [target, formerly].flatMap(namesOf).map((ids) => JSON.stringify([tenant, name, ...ids]));
  const find = (all) => keys.map((key) => all?.[key]).find(Boolean) ?? {};
  function change(changes) {
    const all = drafts.get() ?? {};
    const draft = { ...find(all), ...changes };
    for (const key of keys) delete all[key];
    drafts.set({ ...all, [keys[0]]: draft });
  }
  return [find(useStored(drafts)), change];
}
