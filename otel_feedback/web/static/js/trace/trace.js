// A trace: its span tree, beside the selected span or the whole.
import { Facts, TracingToolLink } from "../feedback/facts.js";
import { get, nullIfMissing } from "../lib/api.js";
import { formatDuration, formatInstant, plural } from "../lib/format.js";
import { LIVE, ON_FEEDBACK, useGet, useLoad } from "../lib/load.js";
import { usePresence } from "../lib/presence.js";
import { html, useMemo } from "../lib/preact.js";
import { link, replace } from "../lib/router.js";
import { Empty, Loaded } from "../ui/states.js";
import { Others } from "../ui/others.js";
import { Tabs } from "../ui/tabs.js";
import { Conversation, useConversation } from "./conversation.js";
import { SpanDetails } from "./details.js";
import { FeedbackTab, recordsOn } from "./feedback.js";
import { layOut } from "./layout.js";
import { SpanTree } from "./tree.js";

export function TraceView({ params }) {
  const traceId = params.get("id") ?? "";
  if (!traceId) return html`<${Empty} level="h1" title="The address names no trace" />`;
  return html`<${Trace} key=${traceId} traceId=${traceId} params=${params} />`;
}

function Trace({ traceId, params }) {
  const id = encodeURIComponent(traceId);
  const trace = useLoad(traceId, (signal) => get(`/traces/${id}`, [], signal).catch(nullIfMissing), {
    ...LIVE,
    stamp: async (signal) => (await get(`/review/trace-size/${id}`, [], signal)).bytes,
  });
  const [layout, revision] = useMemo(
    () => (trace.data?.spans.length ? [layOut(trace.data.spans), performance.now()] : []),
    [trace.data],
  );
  const feedback = useGet(`/review/trace-feedback/${id}`, [], ON_FEEDBACK);
  const others = usePresence(`trace:${traceId}`)[`trace:${traceId}`];

  const row = layout?.rows.find(({ span }) => span.spanId === params.get("span"));
  const spanId = layout ? (row?.span.spanId ?? null) : params.get("span");
  const conversation = useConversation(layout && traceId, spanId, revision);
  const show = (changes) => replace(link("trace", params, changes));
  const records = feedback.data?.records ?? [];
  const tab = layout ? (params.get("tab") ?? "conversation") : "feedback";
  const tabs = [
    ["conversation", "Conversation"],
    ["feedback", html`Feedback <span class="count">${recordsOn(records, spanId).length}</span>`],
    ["details", "Details"],
  ];

  // The panel is the same element before and after the trace arrives, so that whoever is typing in it can go on.
  const content = () => html`
    <${Heading} traceId=${traceId} layout=${layout} conversation=${conversation.data} others=${others} />
    <div class=${layout ? "trace card" : "trace card absent"}>
      ${layout && html`
        <${SpanTree} layout=${layout} records=${records} selected=${spanId} onSelect=${(span) => show({ span })} />
      `}
      <section class="panel" aria-label="Selection">
        <h2>${layout ? (row?.span.name ?? "Whole trace") : "Feedback"}</h2>
        ${layout && html`
          <${Tabs} label="Show" value=${tab} onChange=${(value) => show({ tab: value })} options=${tabs} />
        `}
        <div class="panel-body" tabindex="0">
          ${tab === "feedback"
            ? html`
                <${FeedbackTab} key=${spanId} traceId=${traceId} spanId=${spanId} layout=${layout} feedback=${feedback}
                  onInput=${() => params.get("tab") === tab || show({ tab })} />
              `
            : tab === "details"
                ? html`<${SpanDetails} span=${(row ?? layout.rows[0]).span} />`
                : html`<${Loaded} from=${conversation}>${(data) => data && html`<${Conversation} ...${data} />`}<//>`}
        </div>
      </section>
    </div>
  `;
  return html`<${Loaded} from=${trace}>${content}<//>`;
}

function Heading({ traceId, layout, conversation, others }) {
  if (!layout)
    return html`
      <div class="toolbar"><h1>Trace</h1><code>${traceId}</code></div>
      <p class="notice warn">
        This trace has not arrived yet, or is no longer stored. If it arrives, it will appear here.
      </p>
    `;
  const { rows, startMs, totalMs } = layout;
  const { span: main } = rows.find(({ span }) => span.entityName) ?? rows[0];
  return html`
    <div class="toolbar">
      <h1>${main.entityName ?? main.name}</h1>
      <span class="muted">
        ${formatInstant(startMs)} · ${formatDuration(totalMs)} · ${plural(rows.length, "span")}
      </span>
      <${Others} names=${others} />
      <span class="spacer" />
      <code>${traceId}</code>
      <${TracingToolLink} href=${conversation?.traceUrl} />
    </div>
    <${Facts} of=${{ ...main, ...conversation?.facts }} />
  `;
}
