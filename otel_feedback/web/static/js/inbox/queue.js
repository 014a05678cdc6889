// The inbox's items. They are kept current by merging, never by starting over, so that the reader's place holds.
import { get, nullIfMissing, setReviewStatus } from "../lib/api.js";
import { useChanges, useLatest } from "../lib/load.js";
import { useEffect, useMemo, useState } from "../lib/preact.js";
import { useSession } from "../lib/session.js";

const PAGE = 25;
const MOST_AT_ONCE = 100;

export const recordsOf = (item) => item.exchanges.flatMap((exchange) => exchange.feedback);
export const isReviewed = (item) => recordsOf(item).every((record) => record.reviewStatus === "reviewed");

const byRank = (a, b) => a.score - b.score || b.timestampMs - a.timestampMs;

/** Takes in the queue's fresh head. What has left it stays only if the reader is on it or has just dealt with it. */
function withHead(state, head, selectedKey) {
  const old = new Map(state.items.map((item) => [item.key, item]));
  const fresh = new Set(head.items.map((item) => item.key));
  const last = head.items.at(-1);
  const beyond = (item) => head.next && (!last || byRank(item, last) >= 0);
  const kept = state.items.filter(
    (item) => !fresh.has(item.key) && (item.touched || item.key === selectedKey || beyond(item)),
  );
  const isNew = (item) =>
    old.get(item.key)?.isNew ?? (!state.next || state.items.some((shown) => byRank(item, shown) < 0));
  const items = [...head.items.map((item) => ({ ...item, isNew: isNew(item) })), ...kept].sort(byRank);
  // Paging goes on from the head, since new items may lie between it and the rest.
  return { items, scales: { ...state.scales, ...head.scales }, next: head.next };
}

function withPage(state, page) {
  const known = new Set(state.items.map((item) => item.key));
  const items = [
    ...state.items,
    ...page.items.filter((item) => !known.has(item.key)).map((item) => ({ ...item, isNew: false })),
  ];
  return { items: items.sort(byRank), scales: { ...state.scales, ...page.scales }, next: page.next };
}

/** `query` is fixed for the life of the component. Back on an item, the reader finds the list as they left it. */
export function useQueue(query, selectedKey) {
  const { memory } = useSession();
  const [state, setState] = useState(
    selectedKey && memory.queue?.query === `${query}` ? memory.queue.state : undefined,
  );
  memory.queue = { query: `${query}`, state };
  const [error, setError] = useState();
  const latest = useLatest({ state, selectedKey });
  const fetchPage = (more) => get("/review/inbox", [...query, ...Object.entries(more)]);
  const update = (key, change) =>
    setState((now) => ({
      ...now,
      items: now.items.map((item) => (item.key === key ? { ...item, ...change(item) } : item)),
    }));

  // One at a time, so that an answer read before a write cannot land after it.
  const inTurn = useMemo(() => {
    let tail = Promise.resolve();
    return (task) => (tail = tail.then(task, task));
  }, []);

  async function loadFirst() {
    setError(undefined);
    await fetchPage({ limit: PAGE }).then((page) => setState(withPage({ items: [] }, page)), setError);
  }

  async function loadMore() {
    const known = new Set(latest.current.state.items.map((item) => item.key));
    for (let after = latest.current.state.next; after;) {
      const page = await fetchPage({ limit: known.size < MOST_AT_ONCE ? PAGE : MOST_AT_ONCE, after });
      setState((now) => withPage(now, page));
      after = page.items.every((item) => known.has(item.key)) && page.next;
    }
  }

  async function refresh() {
    const shown = latest.current.state?.items.filter((item) => !item.touched);
    if (!shown) return;
    const head = await fetchPage({ limit: Math.min(Math.max(shown.length, PAGE), MOST_AT_ONCE) });
    setState((now) => withHead(now, head, latest.current.selectedKey));
  }

  async function review(item, reviewStatus) {
    const ids = new Set(recordsOf(item).map((record) => record.feedbackId));
    await Promise.all([...ids].map((id) => setReviewStatus(id, reviewStatus).catch(nullIfMissing)));
    const marked = (record) => (ids.has(record.feedbackId) ? { ...record, reviewStatus } : record);
    update(item.key, ({ exchanges }) => ({
      touched: true,
      exchanges: exchanges.map((one) => ({ ...one, feedback: one.feedback.map(marked) })),
    }));
  }

  useEffect(() => void (state || loadFirst()), []);
  return {
    data: state,
    error,
    offline: useChanges(() => inTurn(refresh)),
    reload: loadFirst,
    loadMore: () => inTurn(loadMore),
    review: (item, status) => inTurn(() => review(item, status)),
    markSeen: (key) => update(key, () => ({ isNew: false })),
  };
}
