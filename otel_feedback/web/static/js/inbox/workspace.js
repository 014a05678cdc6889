// The list beside the selected item, and the keys that work on them.
import { Composer } from "../feedback/composer.js";
import { formatNumber, plural } from "../lib/format.js";
import { useKeys } from "../lib/keys.js";
import { SLOW_POLL_MS, useChanges, useGet } from "../lib/load.js";
import { html, useEffect, useRef, useState } from "../lib/preact.js";
import { go, link, replace, traceLink } from "../lib/router.js";
import { useSession } from "../lib/session.js";
import { Dialog } from "../ui/dialog.js";
import { UnlessFirstRun } from "../ui/first-run.js";
import { Empty, Loaded } from "../ui/states.js";
import { toastFailure } from "../ui/toasts.js";
import { Detail } from "./detail.js";
import { List } from "./list.js";
import { isReviewed, recordsOf, useQueue } from "./queue.js";

const LOOK_AHEAD = 5;

export function Workspace({ params, query }) {
  const { may } = useSession();
  const [correcting, setCorrecting] = useState(null);
  const [saves, setSaves] = useState(0);
  // Until the reader picks one, the item that was first stays selected, whatever arrives above it.
  const shownKey = useRef();
  const queue = useQueue(query, params.get("item") ?? shownKey.current);
  const summary = useGet("/review/summary", query);
  useChanges(summary.reload, SLOW_POLL_MS);

  const items = queue.data?.items ?? [];
  const find = (key) => items.find((one) => one.key === key);
  const item = find(params.get("item")) ?? find(shownKey.current) ?? items[0];
  const position = items.indexOf(item);
  shownKey.current = item?.key;

  const select = (next) => next && replace(link("inbox", params, { item: next.key }));
  const loadMore = () => queue.loadMore().catch(toastFailure);
  useEffect(() => {
    if (item?.isNew) queue.markSeen(item.key);
    if (queue.data?.next && position >= items.length - LOOK_AHEAD) loadMore();
  }, [item?.key, !queue.data]);

  // The summary is polled slowly, but must not lag behind rows that come or go.
  const shownRecords = queue.data && items.reduce((sum, one) => sum + one.count, 0);
  const counted = useRef();
  useEffect(() => {
    if (counted.current !== undefined) summary.reload();
    counted.current = shownRecords;
  }, [shownRecords]);

  function toggleReviewed() {
    const undo = isReviewed(item);
    if (!undo) select(items.slice(position + 1).find((next) => !isReviewed(next)));
    queue.review(item, undo ? "needs-review" : "reviewed").then(summary.reload, toastFailure);
  }

  const lead = item && recordsOf(item)[0];
  const actions = item && {
    review: may("review") && toggleReviewed,
    correct: may("write") && (lead.traceId || lead.messageId) && (() => setCorrecting(item)),
    traceHref: item.traceId && traceLink(item.traceId),
  };
  useKeys({
    j: () => select(items[position + 1]),
    k: () => select(items[position - 1]),
    e: (event) => event.repeat || (actions?.review && actions.review()),
    c: actions?.correct,
    o: actions?.traceHref && (() => go(actions.traceHref)),
  });

  const content = ({ scales, next }) => html`
    <div class=${params.has("item") ? "workspace card opened" : "workspace card"}>
      <section class="queue" aria-label="Items">
        <${Summary} summary=${summary} offline=${queue.offline} arrivals=${items.filter((one) => one.isNew)}
          onSelect=${select} />
        <${List} items=${items} scales=${scales} selected=${item} onSelect=${select} onMore=${next && loadMore} />
      </section>
      <${Detail} key=${item.key} item=${item} scales=${scales} params=${params} actions=${actions} saves=${saves} />
    </div>
  `;
  const saved = () => (setCorrecting(null), setSaves(saves + 1));
  return html`
    <${Loaded} from=${queue}>${item ? content : () => html`<${UnlessFirstRun}>${nothingHere}<//>`}<//>
    ${correcting && html`<${Correction} item=${correcting} onSaved=${saved} onClose=${() => setCorrecting(null)} />`}
  `;
}

const nothingHere = () =>
  html`<${Empty} title="Nothing here">No feedback matches this view. Any that arrives will appear by itself.<//>`;

function Summary({ summary: { data, error }, offline, arrivals, onSelect }) {
  const answers = data && `${data.hasMoreAnswers ? "Over " : ""}${plural(data.answers, "answer")}`;
  const rest = data && `${plural(data.records, "record")} · ${formatNumber(data.negative)} negative`;
  return html`
    <div class="summary">
      <p aria-busy=${!data && !error}>
        ${data ? html`<b>${answers}</b> · ${rest}` : (error?.message ?? "Counting…")}
      </p>
      <span role="status">
        ${offline && html`<span class="badge warn" title=${offline.message}>Reconnecting</span>`}
        ${arrivals.length > 0 && html`
          <button type="button" class="badge accent" onClick=${() => onSelect(arrivals[0])}>
            ${arrivals.length} new
          </button>
        `}
      </span>
    </div>
  `;
}

function Correction({ item, onSaved, onClose }) {
  const { traceId, spanId, messageId } = recordsOf(item)[0];
  const target = traceId ? { traceId, spanId } : { messageId };
  return html`
    <${Dialog} title="Correct the answer" onClose=${onClose}>
      <${Composer} only="correction" target=${target} answer=${item.exchanges[0].answer} onSaved=${onSaved} />
    <//>
  `;
}
