// Where a reviewer writes a rating, a comment or a correction.
import { get, send } from "../lib/api.js";
import { useGet, useLoad } from "../lib/load.js";
import { html, useState } from "../lib/preact.js";
import { typedName, useSession } from "../lib/session.js";
import { randomId, useStored } from "../lib/storage.js";
import { submitted } from "../ui/dialog.js";
import { Failure, Loaded } from "../ui/states.js";
import { Tabs } from "../ui/tabs.js";
import { toast } from "../ui/toasts.js";
import { Diff } from "./diff.js";
import { useDraft } from "./drafts.js";

const KINDS = { rating: "Rating", comment: "Comment", correction: "Correction" };

export const addRemark = (target, remark) =>
  send("POST", "/review/remarks", { ...target, ...remark, author: typedName.get() });

/**
 * `target` holds the ids of what is rated; `revision` changes when its text may have.
 * `formerly` is as for `useDraft`. With `only`, it writes just that kind.
 */
export function Composer({ target, formerly, revision, only, onSaved, onInput }) {
  const [draft, change] = useDraft(target, formerly);
  const [{ saving, error }, setProgress] = useState({});
  const kind = only ?? draft.kind ?? "rating";
  const { rating = null, comment = "", correction } = draft;
  const value = kind === "rating" ? rating : (kind === "comment" ? comment : correction)?.trim() || null;

  async function save() {
    // A comment keeps its id until it is known to be stored, so that a second try replaces the first.
    const draftId = draft.id ?? randomId();
    if (kind === "comment") change({ id: draftId });
    setProgress({ saving: true });
    try {
      const reason = (kind === "rating" && comment.trim()) || null;
      await addRemark(target, { feedbackType: kind, value, comment: reason, draftId });
    } catch (failure) {
      return setProgress({ error: failure });
    }
    setProgress({});
    change({ [kind]: undefined, ...(kind !== "correction" && { comment: undefined, id: undefined }) });
    toast(`${KINDS[kind]} saved`);
    onSaved?.();
  }

  const ready = value !== null && !saving;
  const onKeyDown = (event) =>
    event.key === "Enter" && (event.ctrlKey || event.metaKey) && ready && event.currentTarget.requestSubmit();
  return html`
    <form class="stack composer" aria-label="Add feedback" onSubmit=${submitted(save)} onKeyDown=${onKeyDown}
      onInput=${onInput}>
      ${!only && html`
        <${Tabs} look="segments" label="Kind of feedback" options=${Object.entries(KINDS)} value=${kind}
          onChange=${(chosen) => change({ kind: chosen })} />
      `}
      ${kind === "rating" && html`
        <${RatingChoices} value=${rating} onChange=${(chosen) => change({ rating: chosen })} />
      `}
      ${kind === "correction"
        ? html`
            <${CorrectionField} target=${target} revision=${revision} text=${correction} frozen=${saving}
              onChange=${(text) => change({ correction: text })} />
          `
        : html`
            <label>
              ${kind === "rating" ? "Why (optional)" : "Your comment"}
              <textarea rows="2" dir="auto" value=${comment} readonly=${saving}
                onInput=${(event) => change({ comment: event.target.value })} />
            </label>
          `}
      ${error && html`<${Failure} error=${error} />`}
      <div class="actions"><${Author} /><button class="primary" disabled=${!ready}>Save ${kind}</button></div>
    </form>
  `;
}

export function Author() {
  const [{ name }, typed] = [useSession(), useStored(typedName)];
  if (name) return html`<span class="muted">As ${name}</span>`;
  return html`
    <input aria-label="Your name" placeholder="Your name" required value=${typed ?? ""}
      onInput=${(event) => typedName.set(event.target.value)} />
  `;
}

/** It begins with the saved correction, or else the answer. `text` is undefined until the reviewer changes that. */
function CorrectionField({ target, revision, text, frozen, onChange }) {
  const query = Object.entries(target).filter(([, id]) => id);
  const { data, error, reload } = useLoad(`${query} ${revision} ${frozen}`, (signal) =>
    get("/review/correctable", query, signal),
  );
  const start = data?.correction ?? data?.answer ?? "";
  const shown = text ?? start;
  return html`
    <label>
      What the answer should have been
      <textarea rows="5" dir="auto" value=${shown} readonly=${frozen || (!data && !error && text === undefined)}
        onInput=${({ target: { value } }) => onChange(value === start ? undefined : value)} />
    </label>
    ${error && html`<${Failure} error=${error} retry=${reload} />`}
    ${data?.answer && shown.trim() && shown !== data.answer && html`<${Diff} before=${data.answer} after=${shown} />`}
    ${text !== undefined && html`
      <p class="muted small">
        Not saved yet. It is kept in this tab until you save or${" "}
        <button type="button" class="link" onClick=${() => onChange(undefined)}>discard it</button>.
      </p>
    `}
  `;
}

function RatingChoices({ value, onChange }) {
  return html`
    <${Loaded} from=${useGet("/review/rating-choices")}>
      ${({ values }) => html`
        <${Tabs} look="choices" label="Rating" options=${values.map((v) => [v, v])} value=${value}
          onChange=${onChange} />
      `}
    <//>
  `;
}
