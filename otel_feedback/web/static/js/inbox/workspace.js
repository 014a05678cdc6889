// The list beside the selected item, and the keys that work on them. The selected item is the one in the address.
import { Composer } from "../feedback/composer.js";
import { formatNumber, plural } from "../lib/format.js";
import { useKeys } from "../lib/keys.js";
import { ON_FEEDBACK, useGet } from "../lib/load.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../lib/preact.js";
import { usePresence } from "../lib/presence.js";
import { go, link, replace, traceLink } from "../lib/router.js";
import { useSession } from "../lib/session.js";
import { Dialog } from "../ui/dialog.js";
import { UnlessFirstRun } from "../ui/first-run.js";
import { Empty, Loaded } from "../ui/states.js";
import { toast } from "../ui/toasts.js";
import { Detail, NoDetail } from "./detail.js";
import { isReviewed, openRecords, recordsOf, reopenable, stampOf, targetOf } from "./items.js";
import { List } from "./list.js";

const LOOK_AHEAD = 5;
const GLANCE_MS = 500; // a key pressed sooner than this after a change was meant for what was there before
const sideBySide = matchMedia("(width > 800px)");

export function Workspace({ params, query, queue }) {
  const { may, mayRemark } = useSession();
  const [correcting, setCorrecting] = useState(null);
  const summary = useGet("/review/summary", query, ON_FEEDBACK);
  const items = queue.data?.items ?? [];
  const { item, select, step } = useSelection(params, queue);
  const others = usePresence(item?.key);
  const justChanged = useJustChanged(item, item && queue.isSaving(item));
  const isOpen = (one) => !isReviewed(one) && !queue.isSaving(one);
  const isNew = (one) => one !== item && openRecords(one).some(queue.isUnseen);

  function toggleReviewed() {
    if (queue.isSaving(item)) return;
    if (justChanged()) return toast("This item has just changed. Look at it again first.");
    if (isReviewed(item)) return queue.mark(item, reopenable(item), "needs-review").catch(toastUnmarked);
    queue.markSeen(item);
    queue.mark(item, openRecords(item), "reviewed").catch(toastUnmarked);
    // What is new above the cursor is worse than what follows it, so it comes first.
    const at = items.indexOf(item);
    const [above, below] = [items.slice(0, at).filter(isOpen), items.slice(at + 1).filter(isOpen)];
    select(above.find(isNew) ?? below[0] ?? above[0]);
  }

  const target = item && mayRemark && targetOf(item);
  const actions = item && {
    review: may("review") && (!isReviewed(item) || reopenable(item).length > 0) && toggleReviewed,
    correct: target && (() => setCorrecting({ target, formerly: recordsOf(item)[0] })),
    traceHref: item.traceId && traceLink(item.traceId),
    target,
  };
  useKeys({
    j: () => step(1),
    k: () => step(-1),
    e: actions?.review,
    c: actions?.correct,
    o: actions?.traceHref && (() => go(actions.traceHref)),
  });

  const content = ({ hasMore }) => html`
    <div class=${params.has("item") ? "workspace card opened" : "workspace card"}>
      <section class="queue" aria-label="Items">
        <${Summary} summary=${summary} arrivals=${items.filter(isNew)} onSelect=${select} />
        <${List} items=${items} selected=${item} onSelect=${select} onMore=${hasMore && queue.loadMore}
          stateOf=${(one) => ({ isNew: isNew(one), isSaving: queue.isSaving(one), others: others[one.key] })} />
      </section>
      ${item
        ? html`
            <${Detail} item=${item} params=${params} actions=${actions} others=${others[item.key]}
              isSaving=${queue.isSaving(item)} isUnseen=${queue.isUnseen} />
          `
        : html`<${NoDetail} params=${params} isGone=${queue.data.held.includes(params.get("item"))} />`}
    </div>
  `;
  const nothing = ({ peopleOnly }) => html`
    <${UnlessFirstRun}>${() => html`<${NothingHere} params=${params} peopleOnly=${peopleOnly} />`}<//>
  `;
  const close = () => setCorrecting(null);
  return html`
    <${Loaded} from=${queue}>${items.length ? content : nothing}<//>
    ${correcting && html`
      <${Dialog} title="Correct the answer" onClose=${close}>
        <${Composer} only="correction" ...${correcting} revision=${item?.version} onSaved=${close} />
      <//>
    `}
  `;
}

/** Only the reader moves the selection. When the selected item goes, none takes its place. */
function useSelection(params, queue) {
  const { items = [], keys = {}, held = [], hasMore } = queue.data ?? {};
  const key = params.get("item");
  const item = items.find((one) => one.key === (keys[key] ?? key));
  const place = useRef(0);
  if (item) place.current = items.indexOf(item);
  const show = (next) => replace(link("inbox", params, { item: next?.key }));

  function select(next) {
    if (!next || next === item) return;
    if (item) queue.markSeen(item);
    show(next);
  }

  useLayoutEffect(() => {
    if (!queue.data) return;
    if (!key) {
      if (items.length && sideBySide.matches) show(items[0]);
    } else if (item) {
      if (item.key !== key) show(item); // its trace has arrived
    } else if (!held.includes(key)) queue.reload(); // a link to an item that is not listed
    else if (!items.length) show(null);
  }, [key, queue.data]);
  useEffect(() => {
    if (item && hasMore && place.current >= items.length - LOOK_AHEAD) queue.loadMore();
  }, [item?.key]);

  const nearest = () => items[place.current] ?? items.at(-1);
  return { item, select, step: (by) => select(item ? items[place.current + by] : nearest()) };
}

/** Returns a function that says whether the item's open records changed a moment ago, by no act of the reader's. */
function useJustChanged(item, isSaving) {
  const last = useRef({});
  const before = last.current;
  const now = { key: item?.key, stamps: item && `${openRecords(item).map(stampOf)}`, isSaving };
  if (now.key === before.key && !before.isSaving) now.at = now.stamps === before.stamps ? before.at : performance.now();
  last.current = now;
  return () => performance.now() - last.current.at < GLANCE_MS;
}

const toastUnmarked = ({ status, message }) =>
  toast(
    status === 409
      ? "That feedback changed after you read it, so it stays open."
      : `A mark may not have been saved. ${message}`,
    { failed: true },
  );

const NothingHere = ({ params, peopleOnly }) => html`
  <${Empty} title="Nothing here">
    No feedback matches this view. Any that arrives will appear by itself.${" "}
    ${peopleOnly && html`<a href=${link("inbox", params, { evaluator: "any" })}>Include evaluators' scores</a>`}
  <//>
`;

function Summary({ summary: { data, error }, arrivals, onSelect }) {
  const answers = data && `${data.hasMoreAnswers ? "Over " : ""}${plural(data.answers, "answer")}`;
  const rest = data && `${plural(data.records, "record")} · ${formatNumber(data.negative)} negative`;
  return html`
    <div class="summary">
      <p aria-busy=${!data && !error}>
        ${data ? html`<b>${answers}</b> · ${rest}` : (error?.message ?? "Counting…")}
      </p>
      <span role="status">
        ${arrivals.length > 0 && html`
          <button type="button" class="badge accent" onClick=${() => onSelect(arrivals[0])}>
            ${arrivals.length} new
          </button>
        `}
      </span>
    </div>
  `;
}
