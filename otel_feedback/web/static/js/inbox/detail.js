// The selected item in full.
import { Facts } from "../feedback/facts.js";
import { Record } from "../feedback/record.js";
import { get } from "../lib/api.js";
import { useLoad } from "../lib/load.js";
import { html } from "../lib/preact.js";
import { link } from "../lib/router.js";
import { Bubble } from "../trace/conversation.js";
import { Icon } from "../ui/icon.js";
import { isReviewed, recordsOf } from "./queue.js";

export function Detail({ item, scales, params, actions, saves }) {
  const records = recordsOf(item);
  const remarks = useRemarks(records, saves);
  const list = (some, answer) => html`
    <ul class="records">
      ${some.map((record) => html`
        <${Record} key=${record.feedbackId} record=${record} scale=${scales[record.feedbackType]} answer=${answer} />
      `)}
    </ul>
  `;
  const answerOf = (remark) =>
    item.exchanges.find(({ feedback }) => feedback.some(({ spanId }) => spanId === remark.spanId))?.answer;
  return html`
    <section class="detail" aria-label="Selected item">
      <div class="detail-head">
        <a class="button narrow-only" href=${link("inbox", params, { item: null })} aria-label="Back to the list">
          <${Icon} name="back" />
        </a>
        ${actions.review && html`
          <button type="button" class=${isReviewed(item) ? "" : "primary"} onClick=${actions.review}>
            <${Icon} name="check" />${isReviewed(item) ? "Reopen" : "Mark reviewed"}<kbd aria-hidden="true">e</kbd>
          </button>
        `}
        ${actions.correct && html`
          <button type="button" onClick=${actions.correct}>
            <${Icon} name="edit" />Correct<kbd aria-hidden="true">c</kbd>
          </button>
        `}
        <span class="spacer" />
        ${actions.traceHref && html`
          <a class="button" href=${actions.traceHref}><${Icon} name="trace" />Trace<kbd aria-hidden="true">o</kbd></a>
        `}
      </div>
      <div class="detail-body stack" tabindex="0">
        ${item.exchanges.map(({ question, answer, feedback }) => html`
          ${question && html`<${Bubble} role="user" name="Question" text=${question} />`}
          ${answer && html`<${Bubble} role="assistant" name="Answer" text=${answer} />`}
          ${!question && !answer && html`<p class="notice">${whyNoText(item, feedback[0])}</p>`}
          <h2>Feedback</h2>
          ${list(feedback, answer)}
        `)}
        ${item.count > records.length && html`
          <p class="muted">
            These are the worst ${records.length} of ${item.count}. The others follow once these are reviewed.
          </p>
        `}
        ${remarks.length > 0 && html`
          <h2>From reviewers</h2>${remarks.map((remark) => list([remark], answerOf(remark)))}
        `}
        <${Facts} of=${records[0]} params=${params} />
      </div>
    </section>
  `;
}

/** What reviewers have added to this answer, which the inbox's own filter leaves out. */
function useRemarks(records, saves) {
  const [{ traceId, messageId }] = records;
  const target = traceId ? { traceId } : messageId && { messageId };
  const load = async (signal) =>
    target ? (await get("/feedback", { ...target, feedbackSource: "studio", perPage: 100 }, signal)).feedback : [];
  return (useLoad(saves, load).data ?? []).filter(
    (remark) => !records.some(({ feedbackId }) => feedbackId === remark.feedbackId),
  );
}

function whyNoText(item, { linkStatus }) {
  if (linkStatus === "none") return "This feedback names no trace or message, so there is no conversation to show.";
  if (linkStatus === "ambiguous")
    return "Several traces carry this message id, so it is not known which answer was meant.";
  if (!item.hasTrace) return "The trace has not arrived yet, or is no longer stored.";
  return linkStatus === "pending" ? "The rated span has not arrived yet." : "The trace holds no message content.";
}
