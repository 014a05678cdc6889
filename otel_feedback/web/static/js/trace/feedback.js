// The Feedback tab of a trace, or of one span.
import { Composer } from "../feedback/composer.js";
import { Record } from "../feedback/record.js";
import { get } from "../lib/api.js";
import { useLoad } from "../lib/load.js";
import { html } from "../lib/preact.js";
import { link, traceLink } from "../lib/router.js";
import { useSession } from "../lib/session.js";
import { Loaded } from "../ui/states.js";
import { loadConversation } from "./conversation.js";

const MOST_PAGES = 10;

export async function loadFeedback(traceId, signal) {
  async function allPages() {
    const records = [];
    for (let page = 0; ; page++) {
      const { feedback, pagination } = await get("/feedback", { traceId, page, perPage: 100 }, signal);
      records.push(...feedback);
      if (!pagination.hasMore || page + 1 === MOST_PAGES) return { records, hasMore: pagination.hasMore };
    }
  }
  const [listed, { types }] = await Promise.all([allPages(), get("/discovery/feedback-types", { traceId }, signal)]);
  return { ...listed, scales: new Map(types.map((type) => [type.feedbackType, type.scale])) };
}

export function FeedbackTab({ traceId, spanId, layout, feedback, answer }) {
  const { may } = useSession();
  const spanName = (id) => layout?.rows.find(({ span }) => span.spanId === id)?.span.name;
  function list({ records, scales, hasMore }) {
    const own = records.filter((record) => !spanId || record.spanId === spanId);
    if (!own.length) return html`<p class="muted">No feedback on this ${spanId ? "span" : "trace"} yet.</p>`;
    return html`
      <ul class="records">
        ${own.map((record) => html`
          <${OnTrace} key=${record.feedbackId} record=${record} scale=${scales.get(record.feedbackType)}
            onDeleted=${feedback.reload}>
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
          These are the latest. <a href=${link("inbox", { traceId, status: "all" })}>Export them all from the inbox.</a>
        </p>
      `}
    `;
  }
  return html`
    <div class="stack">
      <${Loaded} from=${feedback}>${list}<//>
      ${may("write") && html`<${Composer} target=${{ traceId, spanId }} answer=${answer} onSaved=${feedback.reload} />`}
    </div>
  `;
}

/** A correction is compared with the answer of its own span, which need not be the selected one. */
function OnTrace(props) {
  const { feedbackType, traceId, spanId, linkStatus } = props.record;
  const load = async (signal) => (feedbackType === "correction" ? loadConversation(traceId, spanId, signal) : null);
  return html`<${Record} ...${props} answer=${useLoad(linkStatus, load).data?.turn.output} />`;
}
