// Answers that nobody has rated, dealt at random: votes alone show only what made someone react.
import { Composer } from "../feedback/composer.js";
import { Facts } from "../feedback/facts.js";
import { Labels } from "../feedback/labels.js";
import { Record } from "../feedback/record.js";
import { ask } from "../lib/api.js";
import { ANSWER_FILTERS } from "../lib/filters.js";
import { formatInstant } from "../lib/format.js";
import { jsonFilters } from "../lib/json-filters.js";
import { useKeys } from "../lib/keys.js";
import { ON_FEEDBACK, useGet, useLoad } from "../lib/load.js";
import { usePeriod } from "../lib/period.js";
import { html, useState } from "../lib/preact.js";
import { go, traceLink } from "../lib/router.js";
import { useSession } from "../lib/session.js";
import { Conversation, useConversation } from "../trace/conversation.js";
import { Filters, PeriodPicker } from "../ui/filter-bar.js";
import { Icon } from "../ui/icon.js";
import { Empty, Loaded } from "../ui/states.js";

const HAND = 10;

export function Sample({ params }) {
  const period = usePeriod(params);
  const filters = jsonFilters(params, period);
  return html`
    <div class="toolbar">
      <h1>Sample</h1>
      <span class="muted">Answers that nobody has rated, at random</span>
      <span class="spacer" />
      <${Filters} view="sample" params=${params} offered=${ANSWER_FILTERS} />
      <${PeriodPicker} view="sample" params=${params} period=${period} allowAll />
    </div>
    <${Hand} key=${`${params}`} view=${`${params}`} filters=${filters} />
  `;
}

/** The hand and the place in it are kept while the reader looks at a trace. */
function Hand({ view, filters }) {
  const { memory } = useSession();
  const [hand, setHand] = useState(memory.hand?.view === view ? memory.hand : { view, round: 0, at: 0 });
  const dealt = useLoad(hand.round, async (signal) =>
    hand.answers?.length ? hand.answers : (await ask("/answers/sample", { limit: HAND, filters }, [], signal)).answers,
  );
  const answers = dealt.loading ? undefined : dealt.data;
  memory.hand = { ...hand, answers };

  const deal = () => setHand({ view, round: hand.round + 1, at: 0 });
  const next = () => answers && (hand.at + 1 < answers.length ? setHand({ ...hand, at: hand.at + 1 }) : deal());
  const answer = answers?.[hand.at];
  const href = answer && traceLink(answer.traceId, { span: answer.spanId });
  useKeys({ j: next, k: () => setHand({ ...hand, at: Math.max(hand.at - 1, 0) }), o: href && (() => go(href)) });

  const content = () =>
    answer
      ? html`
          <section class="card panel stack" aria-label="Sampled answer">
            <div class="toolbar">
              <h2>${hand.at + 1} of ${answers.length}</h2>
              <span class="muted">${formatInstant(answer.startedAt)}</span>
              <span class="spacer" />
              <a class="button" href=${href}><${Icon} name="trace" />Trace<kbd aria-hidden="true">o</kbd></a>
              <button type="button" onClick=${next}>
                ${hand.at + 1 < answers.length ? "Next" : "Deal again"}<kbd aria-hidden="true">j</kbd>
              </button>
            </div>
            <${Answer} key=${href} answer=${answer} />
          </section>
        `
      : html`
          <${Empty} title="No unrated answer matches">
            <button type="button" onClick=${deal}>Look again</button>
          <//>
        `;
  return html`<${Loaded} from=${{ ...dealt, data: answers }}>${content}<//>`;
}

function Answer({ answer }) {
  const { traceId, spanId } = answer;
  const { mayRemark } = useSession();
  const conversation = useConversation(traceId, spanId);
  const feedback = useGet(`/review/trace-feedback/${encodeURIComponent(traceId)}`, [], ON_FEEDBACK).data;
  // Evaluators' scores are kept out of sight, so that a rating is the reviewer's own judgement.
  const records = feedback?.records.filter((record) => record.byReviewer && record.spanId === spanId) ?? [];
  return html`
    <${Loaded} from=${conversation}>${(data) => data && html`<${Conversation} ...${data} />`}<//>
    <${Facts} of=${{ entityType: "agent", ...answer, ...conversation.data?.facts }} />
    <ul class="records">
      ${records.map((record) => html`
        <${Record} key=${record.feedbackId} record=${record} answer=${feedback.corrected[record.feedbackId]} />
      `)}
    </ul>
    ${mayRemark && html`
      <${Labels} target=${{ traceId, spanId }} records=${records} /><${Composer} target=${{ traceId, spanId }} />
    `}
  `;
}
