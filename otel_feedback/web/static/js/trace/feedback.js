// The Feedback tab of a trace, or of one span.
import { Composer } from "../feedback/composer.js";
import { Labels } from "../feedback/labels.js";
import { Record } from "../feedback/record.js";
import { html } from "../lib/preact.js";
import { link, traceLink } from "../lib/router.js";
import { useSession } from "../lib/session.js";
import { Loaded } from "../ui/states.js";

export const recordsOn = (records, spanId) => records.filter((record) => !spanId || record.spanId === spanId);

export function FeedbackTab({ traceId, spanId, layout, feedback, onInput }) {
  const { mayRemark } = useSession();
  const target = { traceId, spanId };
  const revision = `${layout?.rows.length} ${feedback.data?.records.map((record) => record.revision)}`;
  const spanName = (id) => layout?.rows.find(({ span }) => span.spanId === id)?.span.name;
  function list({ records, hasMore, corrected }) {
    const own = recordsOn(records, spanId);
    if (!own.length) return html`<p class="muted">No feedback on this ${spanId ? "span" : "trace"} yet.</p>`;
    return html`
      <ul class="records">
        ${own.map((record) => html`
          <${Record} key=${record.feedbackId} record=${record} answer=${corrected[record.feedbackId]} deletable>
            ${!spanId && spanName(record.spanId) && html`
              <a class="small" href=${traceLink(traceId, { span: record.spanId, tab: "feedback" })}>
                on ${spanName(record.spanId)}
              </a>
            `}
          <//>
        `)}
      </ul>
      ${hasMore && html`
        <p class="muted">
          These are the latest.${" "}
          <a href=${link("inbox", { traceId, status: "all", evaluator: "any" })}>Export them all from the inbox.</a>
        </p>
      `}
    `;
  }
  return html`
    <div class="stack">
      <${Loaded} from=${feedback}>${list}<//>
      ${mayRemark && html`
        <${Labels} target=${target} records=${feedback.data?.records.filter((one) => one.spanId === spanId) ?? []} />
        <${Composer} target=${target} revision=${revision} onInput=${onInput} />
      `}
    </div>
  `;
}
