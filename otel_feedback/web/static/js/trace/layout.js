/** Spans, given by start time, as rows in tree order. Orphans and spans in a parent cycle stand at the top level. */
export function layOut(spans) {
  const ids = new Set(spans.map((span) => span.spanId));
  const children = Map.groupBy(spans, (span) => span.parentSpanId);
  const startMs = Date.parse(spans[0].startedAt);
  const rows = new Map();
  let totalMs = 0;
  for (const top of [...spans.filter((span) => !ids.has(span.parentSpanId)), ...spans]) {
    const pending = [[top, 0]]; // a stack of our own, since a trace may be thousands of spans deep
    while (pending.length) {
      const [span, depth] = pending.pop();
      if (rows.has(span.spanId)) continue;
      const offsetMs = Date.parse(span.startedAt) - startMs;
      const durationMs = Date.parse(span.endedAt ?? span.startedAt) - startMs - offsetMs;
      rows.set(span.spanId, { span, depth, offsetMs, durationMs });
      totalMs = Math.max(totalMs, offsetMs + durationMs);
      for (const child of children.get(span.spanId)?.toReversed() ?? []) pending.push([child, depth + 1]);
    }
  }
  return { rows: [...rows.values()], startMs, totalMs };
}
