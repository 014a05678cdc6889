// One piece of feedback, with what the key may do to it.
import { send } from "../lib/api.js";
import { asText } from "../lib/format.js";
import { html, useState } from "../lib/preact.js";
import { useSession } from "../lib/session.js";
import { Dialog } from "../ui/dialog.js";
import { Icon, IconButton } from "../ui/icon.js";
import { Age } from "../ui/states.js";
import { toast, toastFailure } from "../ui/toasts.js";
import { Diff } from "./diff.js";
import { Value } from "./value.js";

const pairs = (object) => Object.entries(object).map(([key, value]) => `${key}: ${asText(value)}`);
const prose = (text) => html`<p class="text" dir="auto">${text}</p>`;

export const Reviewed = ({ by }) =>
  html`<span class="reviewed"><${Icon} name="check" />Reviewed${by && ` by ${by}`}</span>`;

/** `answer` is the text that a correction corrects. `children` go in the heading. */
export function Record({ record, answer, deletable, children }) {
  const { feedbackType, feedbackSource, feedbackUserId, value, comment, metadata, byEvaluator } = record;
  const { may } = useSession();
  const isText = typeof value === "string";
  return html`
    <li class=${byEvaluator ? "record by-evaluator" : "record"}>
      <div class="record-head">
        <${Value} record=${record} />
        <b>${feedbackUserId ?? (byEvaluator ? "A program" : "Anonymous")}</b>
        <span class="muted">${feedbackSource && `${feedbackSource} · `}<${Age} time=${record.timestamp} /></span>
        ${children}
        <span class="spacer" />
        ${record.reviewStatus === "reviewed" && !record.byReviewer && html`<${Reviewed} by=${record.reviewedBy} />`}
        ${deletable && may("delete") && html`<${Delete} record=${record} />`}
      </div>
      ${isText && (feedbackType === "correction" ? html`<${Diff} before=${answer} after=${value} />` : prose(value))}
      ${comment && comment !== value && prose(comment)}
      ${metadata && html`<p class="metadata">${pairs(metadata).join(" · ")}</p>`}
    </li>
  `;
}

function Delete({ record }) {
  const [asking, setAsking] = useState(false);
  const close = () => setAsking(false);
  async function confirm() {
    close();
    await send("DELETE", "/feedback", { feedbackIds: [record.feedbackId] });
    toast("Deleted");
  }
  return html`
    <${IconButton} name="trash" label=${`Delete ${record.feedbackType}`} onClick=${() => setAsking(true)} />
    ${asking && html`
      <${Dialog} title="Delete this feedback?" onClose=${close}>
        <p>
          The ${record.feedbackType} from <b>${record.feedbackUserId ?? "an anonymous author"}</b> will be deleted for
          everyone, with its value and comment. This cannot be undone.
        </p>
        <div class="actions">
          <button type="button" onClick=${close}>Cancel</button>
          <button type="button" class="danger" onClick=${() => confirm().catch(toastFailure)}>Delete</button>
        </div>
      <//>
    `}
  `;
}
