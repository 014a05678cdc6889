import { formatDuration } from "../lib/format.js";
import { useKeys } from "../lib/keys.js";
import { html, useEffect, useRef, useState } from "../lib/preact.js";
import { Icon } from "../ui/icon.js";

const ROWS_AT_ONCE = 300;
const DEEPEST_INDENT = 10;
const WHOLE = { id: null, kind: "whole", name: "Whole trace", depth: 0, offsetMs: 0 };
const KINDS = {
  agent_run: "agent",
  model_generation: "model",
  tool_call: "tool",
  workflow_run: "agent",
  workflow_step: "step",
};

export function SpanTree({ layout: { rows, totalMs }, records, selected, onSelect }) {
  const list = useRef();
  const [limit, setLimit] = useState(ROWS_AT_ONCE);
  const position = rows.findIndex(({ span }) => span.spanId === selected);
  const shown = rows.slice(0, Math.max(limit, position + 1));
  const rated = Map.groupBy(records, (record) => record.spanId);
  const move = (step) => onSelect(rows[Math.min(position + step, rows.length - 1)]?.span.spanId ?? null);
  useKeys({ j: () => move(1), k: () => move(-1) });
  useEffect(() => {
    list.current.querySelector("[aria-current]").scrollIntoView({ block: "nearest" });
  }, [selected]);
  const percent = (ms) => `${(100 * ms) / (totalMs || 1)}%`;

  const entry = ({ id, kind, name, depth, offsetMs, durationMs, failed, count }) => html`
    <li key=${id}>
      <button type="button" class=${`span ${kind}`} aria-current=${id === selected || undefined}
        onClick=${() => onSelect(id)}>
        <span class="span-name" style=${{ "--depth": Math.min(depth, DEEPEST_INDENT) }}>
          <i /><span title=${name}>${name}</span>
          ${failed && html`<span class="badge bad">error</span>`}
          ${count > 0 && html`<span class="count" title="Feedback"><${Icon} name="comment" />${count}</span>`}
        </span>
        <span class="timing"><i style=${{ left: percent(offsetMs), width: percent(durationMs) }} /></span>
        <span class="duration">${formatDuration(durationMs)}</span>
      </button>
    </li>
  `;
  return html`
    <section class="tree" aria-label="Spans">
      <ul ref=${list}>
        ${entry({ ...WHOLE, durationMs: totalMs, count: records.length })}
        ${shown.map(({ span, ...row }) =>
          entry({
            ...row,
            id: span.spanId,
            kind: KINDS[span.spanType] ?? "",
            name: span.name,
            failed: span.status === "error",
            count: rated.get(span.spanId)?.length,
          }),
        )}
      </ul>
      ${shown.length < rows.length && html`
        <button type="button" class="more" onClick=${() => setLimit(2 * shown.length)}>
          Show more (${rows.length - shown.length} left)
        </button>
      `}
    </section>
  `;
}
