// The selected item in full.
import { Facts, TracingToolLink } from "../feedback/facts.js";
import { Labels } from "../feedback/labels.js";
import { Record } from "../feedback/record.js";
import { useKeys } from "../lib/keys.js";
import { html, useRef, useState } from "../lib/preact.js";
import { link } from "../lib/router.js";
import { Bubble, Conversation, Cut, NO_CONTENT, useConversation } from "../trace/conversation.js";
import { Icon } from "../ui/icon.js";
import { Others } from "../ui/others.js";
import { Empty, Loaded } from "../ui/states.js";
import { isReviewed, recordsOf } from "./items.js";

const SCROLL_SHARE = 0.85; // of the pane, so that a few lines stay in sight

const BackToList = ({ params }) => html`
  <a class="button narrow-only" href=${link("inbox", params, { item: null })} aria-label="Back to the list">
    <${Icon} name="back" />
  </a>
`;

export const NoDetail = ({ params, isGone }) => html`
  <section class="detail" aria-label="Selected item">
    <div class="detail-head"><${BackToList} params=${params} /></div>
    ${isGone && html`
      <${Empty} title="That item is no longer here">
        Its feedback was deleted, or no longer matches this view. Pick another, or press <kbd>j</kbd>.
      <//>
    `}
  </section>
`;

export function Detail({ item, params, actions, others, isSaving, isUnseen }) {
  const body = useRef();
  const [showsSteps, setShowsSteps] = useState(false);
  const scroll = (by) => () => body.current.scrollBy(0, by * SCROLL_SHARE * body.current.clientHeight);
  const toggleSteps = () => setShowsSteps(!showsSteps);
  useKeys({ J: scroll(1), PageDown: scroll(1), K: scroll(-1), PageUp: scroll(-1), t: toggleSteps });

  const records = recordsOf(item);
  const onWholeThread = item.hasTrace && !records[0].traceId;
  const { target } = actions;
  const onAnswer = item.exchanges.filter(({ answerSpanId }) => answerSpanId === target?.spanId);
  const list = (title, some, answer) =>
    some.length > 0 && html`
      <h2>${title}</h2>
      <ul class="records">
        ${some.map((record) => html`
          <${Record} key=${record.feedbackId} record=${record} answer=${answer}>
            ${isUnseen(record) && html`<span class="badge accent">New</span>`}
          <//>
        `)}
      </ul>
    `;
  // The second click of a double click would fall on the next item.
  const review = (event) => event.detail > 1 || actions.review();
  return html`
    <section class="detail" aria-label="Selected item">
      <div class="detail-head">
        <${BackToList} params=${params} />
        ${actions.review && html`
          <button type="button" class=${isReviewed(item) ? "" : "primary"} aria-disabled=${isSaving} onClick=${review}
            onKeyDown=${(event) => event.repeat && event.preventDefault()}>
            <${Icon} name="check" />${isSaving ? "Saving…" : isReviewed(item) ? "Reopen" : "Mark reviewed"}
            <kbd aria-hidden="true">e</kbd>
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
        <span class="wide-only"><${TracingToolLink} href=${item.traceUrl} /></span>
      </div>
      <div key=${item.key} ref=${body} class="detail-body stack" tabindex="0">
        <${Others} names=${others} />
        ${onWholeThread && html`<p class="notice">This feedback is on the whole conversation.</p>`}
        ${item.hasTrace && !onWholeThread && html`
          <button type="button" class="quiet steps" aria-expanded=${showsSteps} onClick=${toggleSteps}>
            <${Icon} name="tool" />${showsSteps ? "Hide" : "Show"} tool calls and earlier turns
            <kbd aria-hidden="true">t</kbd>
          </button>
        `}
        ${item.exchanges.map((exchange, at) => html`
          ${item.hasTrace && (onWholeThread || showsSteps) && !exchange.isTool
            ? html`<${Steps} item=${item} spanId=${exchange.spanId} unfolded=${onWholeThread} />`
            : html`<${Texts} ...${exchange} whyNone=${at === 0 && whyNoText(item, exchange)} />`}
          ${list("Feedback", exchange.feedback, exchange.answer)}
          ${list("From reviewers", exchange.beside.filter((one) => one.byReviewer), exchange.answer)}
          ${list("From evaluators", exchange.beside.filter((one) => !one.byReviewer), exchange.answer)}
        `)}
        ${item.inView && item.count > records.length && html`
          <p class="muted">
            These are the worst ${records.length} of ${item.count}. The others follow once these are reviewed.
          </p>
        `}
        <${Facts} of=${records[0]} params=${params} />
      </div>
      ${target && html`
        <${Labels} target=${target} records=${onAnswer.flatMap(({ feedback, beside }) => [...feedback, ...beside])} />
      `}
    </section>
  `;
}

const Texts = ({ question, answer, isTool, cut, whyNone }) => html`
  ${question && html`<${Bubble} role="user" name=${isTool ? "Tool call" : "Question"} text=${question} />`}
  ${answer && html`<${Bubble} role="assistant" name=${isTool ? "Tool result" : "Answer"} text=${answer} />`}
  <${Cut} parts=${cut} />
  ${!question && !answer && whyNone && html`<p class="notice">${whyNone}</p>`}
`;

function Steps({ item, spanId, unfolded }) {
  return html`
    <${Loaded} from=${useConversation(item.traceId, spanId, item.version)}>
      ${(data) => data && html`<${Conversation} ...${data} unfolded=${unfolded} />`}
    <//>
  `;
}

function whyNoText(item, { contentHint, feedback: [{ linkStatus, threadId, sessionId }] }) {
  if (linkStatus === "none")
    return threadId || sessionId
      ? "No trace of this conversation has arrived yet, or none is still stored."
      : "This feedback names no trace or message, so there is no conversation to show.";
  if (linkStatus === "ambiguous")
    return "Several traces carry this message id, so it is not known which answer was meant.";
  if (!item.hasTrace) return "The trace has not arrived yet, or is no longer stored.";
  if (linkStatus === "pending") return "The rated span has not arrived yet.";
  return `The trace holds no message content. ${contentHint ?? NO_CONTENT}`;
}
