// The inbox's state. The rows are always the server's latest answer, whole: nothing is patched or merged into them.
// The page keeps only what is the reader's own: how far down they have gone, which items they hold, what is new to
// them, and which of their marks are on the way.
import { ask, nullIfMissing, send } from "../lib/api.js";
import { LIVE, useLatest, useLoad } from "../lib/load.js";
import { useMemo, useState } from "../lib/preact.js";
import { useSession } from "../lib/session.js";
import { openRecords, recordsOf, stampOf } from "./items.js";

const PAGE = 25;
const MOST_AT_ONCE = 100;
const MARKED_KEPT = 20; // rows that stay listed after their mark, so that it can be undone

const byRank = (a, b) => a.score - b.score || b.timestampMs - a.timestampMs;

/** The first `count` items and the `held` ones. The text of those that are as in `before` is not sent again. */
async function readRows(query, count, held, before, signal) {
  const known = new Map(before.map((item) => [item.version, item.exchanges]));
  const [rows, keys] = [new Map(), {}];
  let page;
  for (let left = count; left > 0 && (!page || page.next); left -= MOST_AT_ONCE) {
    const paging = [["limit", Math.min(left, MOST_AT_ONCE)], ...(page ? [["after", page.next]] : [])];
    const onScreen = { known: [...known.keys()], held: page ? [] : held };
    page = await ask("/review/inbox", onScreen, [...query, ...paging], signal);
    Object.assign(keys, page.held);
    for (const item of page.items)
      rows.set(item.key, { ...item, exchanges: item.exchanges ?? known.get(item.version) });
  }
  // Of items that rank alike, the server gives the last changed first. Here they keep their places.
  const places = new Map(before.map((item, at) => [item.key, at]));
  const place = (item) => places.get(item.key) ?? before.length;
  const items = [...rows.values()].sort((a, b) => byRank(a, b) || place(a) - place(b));
  return { items, held, keys, hasMore: !!page.next, peopleOnly: page.peopleOnly };
}

/** The stamps of the open records that were not there before, but for those that have only come up from below. */
function arrivals(before, now) {
  const stamps = new Set(before.items.flatMap(recordsOf).map(stampOf));
  const keys = new Set(before.items.map((item) => now.keys[item.key] ?? item.key));
  const lowest = before.items.findLast((item) => !before.held.includes(item.key));
  const isBelow = (item) => before.hasMore && !keys.has(item.key) && (!lowest || byRank(item, lowest) >= 0);
  const records = now.items.filter((item) => !isBelow(item)).flatMap(openRecords);
  return records.map(stampOf).filter((stamp) => !stamps.has(stamp));
}

function setStatus({ feedbackId, revision }, reviewStatus) {
  const path = `/feedback/${encodeURIComponent(feedbackId)}/review-status`;
  // With the revision, the server refuses to mark what the reader has not seen. Reopening hides nothing.
  return send("PATCH", path, { reviewStatus, ...(reviewStatus === "reviewed" && { revision }) }).catch(nullIfMissing);
}

/** `view` names the filters. Back on an item of the last view, the reader has their place; else they start afresh. */
export function useQueue(view, query, selectedKey) {
  const { memory } = useSession();
  const afresh = () => ({ view, count: PAGE, marked: [], unseen: new Set() });
  const reader = useMemo(() => (selectedKey && memory.reader?.view === view ? memory.reader : afresh()), [view]);
  memory.reader = reader;
  const [saving, setSaving] = useState([]);
  const latest = useLatest({ query, selectedKey });
  const holding = () => [latest.current.selectedKey, ...reader.marked].filter(Boolean);

  async function load(signal) {
    let rows;
    const overlooked = (key) => !rows.held.includes(key) && !rows.items.some((item) => item.key === key);
    do rows = await readRows(latest.current.query, reader.count, holding(), reader.last?.items ?? [], signal);
    while (holding().some(overlooked)); // the reader moved on meanwhile
    if (reader.last) for (const stamp of arrivals(reader.last, rows)) reader.unseen.add(stamp);
    return (reader.last = rows);
  }
  const rows = useLoad(view, load, LIVE);

  /** Marks are sent side by side, so that one that hangs holds back no other. Rejects with the first failure. */
  async function mark({ key }, records, reviewStatus) {
    reader.marked = [key, ...reader.marked.filter((other) => other !== key)].slice(0, MARKED_KEPT);
    setSaving((keys) => [...keys, key]);
    const outcomes = await Promise.allSettled(records.map((record) => setStatus(record, reviewStatus)));
    await rows.reload();
    setSaving((keys) => keys.filter((other) => other !== key));
    const failed = outcomes.find((outcome) => outcome.reason);
    if (failed) throw failed.reason;
  }

  return {
    ...rows,
    data: rows.loading ? undefined : rows.data, // another view's rows must not be acted on
    mark,
    loadMore: () => ((reader.count += PAGE), rows.reload()),
    isSaving: (item) => saving.includes(item.key),
    isUnseen: (record) => reader.unseen.has(stampOf(record)),
    markSeen: (item) => openRecords(item).forEach((record) => reader.unseen.delete(stampOf(record))),
  };
}
