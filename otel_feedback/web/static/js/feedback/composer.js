// Where a reviewer writes a rating, a comment or a correction.
import { send } from "../lib/api.js";
import { useGet } from "../lib/load.js";
import { html, useState } from "../lib/preact.js";
import { useSession } from "../lib/session.js";
import { submitted } from "../ui/dialog.js";
import { Failure, Loaded } from "../ui/states.js";
import { Tabs } from "../ui/tabs.js";
import { toast } from "../ui/toasts.js";
import { Diff } from "./diff.js";

const AUTHOR = "otel-feedback.author";
const KINDS = { rating: "Rating", comment: "Comment", correction: "Correction" };

/** `target` holds the ids of what is rated, and `answer` its text. With `only`, it writes just that kind. */
export function Composer({ target, answer, only, onSaved }) {
  const { name } = useSession();
  const [kind, setKind] = useState(only ?? "rating");
  const [rating, setRating] = useState(null);
  const [comment, setComment] = useState("");
  const [edited, setEdited] = useState(null);
  const [{ saving, error }, setProgress] = useState({});
  const correction = edited ?? answer ?? "";
  const values = { rating, comment: comment.trim() || null, correction: (edited !== answer && edited?.trim()) || null };
  const value = values[kind];

  async function save({ author }) {
    if (author) localStorage.setItem(AUTHOR, author);
    setProgress({ saving: true });
    try {
      const reason = (kind === "rating" && comment.trim()) || null;
      await send("POST", "/review/remarks", { ...target, feedbackType: kind, value, comment: reason, author });
    } catch (failure) {
      return setProgress({ error: failure });
    }
    setProgress({});
    if (kind === "rating") setRating(null);
    if (kind === "correction") setEdited(null);
    else setComment("");
    toast(`${KINDS[kind]} saved`);
    onSaved();
  }

  const ready = value !== null && !saving;
  const onKeyDown = (event) =>
    event.key === "Enter" && (event.ctrlKey || event.metaKey) && ready && event.currentTarget.requestSubmit();
  return html`
    <form class="stack composer" aria-label="Add feedback" onSubmit=${submitted(save)} onKeyDown=${onKeyDown}>
      ${!only && html`
        <${Tabs} look="segments" label="Kind of feedback" options=${Object.entries(KINDS)} value=${kind}
          onChange=${setKind} />
      `}
      ${kind === "rating" && html`<${RatingChoices} value=${rating} onChange=${setRating} />`}
      ${kind === "correction"
        ? html`
            <label>
              What the answer should have been
              <textarea rows="5" dir="auto" value=${correction} onInput=${(event) => setEdited(event.target.value)} />
            </label>
            ${value && answer && html`<${Diff} before=${answer} after=${value} />`}
          `
        : html`
            <label>
              ${kind === "rating" ? "Why (optional)" : "Your comment"}
              <textarea rows="2" dir="auto" value=${comment} onInput=${(event) => setComment(event.target.value)} />
            </label>
          `}
      ${error && html`<${Failure} error=${error} />`}
      <div class="actions">
        ${name
          ? html`<span class="muted">As ${name}</span>`
          : html`
              <input name="author" aria-label="Your name" placeholder="Your name"
                defaultValue=${localStorage.getItem(AUTHOR) ?? ""} required />
            `}
        <button class="primary" disabled=${!ready}>Save ${kind}</button>
      </div>
    </form>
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
