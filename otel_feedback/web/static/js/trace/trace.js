// A trace: its span tree, beside the selected span or the whole.
import { Facts } from "../feedback/facts.js";
import { get, nullIfMissing } from "../lib/api.js";
import { formatDuration, formatInstant, plural } from "../lib/format.js";
import { useChanges, useLoad, usePoll } from "../lib/load.js";
import { html, useMemo } from "../lib/preact.js";
import { link, replace } from "../lib/router.js";
import { Loaded } from "../ui/states.js";
import { Tabs } from "../ui/tabs.js";
import { Conversation, loadConversation } from "./conversation.js";
import { SpanDetails } from "./details.js";
import { FeedbackTab, loadFeedback } from "./feedback.js";
import { layOut } from "./layout.js";
import { SpanTree } from "./tree.js";

const SETTLES_MS = 120_000; // spans come in batches, so a recent trace may still grow

export function TraceView({ params }) {
  const traceId = params.get("id") ?? "";
  return html`<${Trace} key=${traceId} traceId=${traceId} params=${params} />`;
}

function Trace({ traceId, params }) {
  const trace = useLoad(traceId, (signal) =>
    get(`/traces/${encodeURIComponent(traceId)}`, [], signal).catch(nullIfMissing),
  );
  const feedback = useLoad(traceId, (signal) => loadFeedback(traceId, signal));
  const layout = useMemo(() => trace.data && layOut(trace.data.spans), [trace.data]);
  useChanges(feedback.reload);
  const settled = layout && Date.now() - (layout.startMs + layout.totalMs) > SETTLES_MS;
  usePoll(() => trace.data !== undefined && !settled && trace.reload());

  const row = layout?.rows.find(({ span }) => span.spanId === params.get("span"));
  const spanId = row?.span.spanId ?? null;
  const conversation = useLoad(`${spanId} ${layout?.rows.length}`, async (signal) =>
    layout ? loadConversation(traceId, spanId, signal) : null,
  );
  const show = (changes) => replace(link("trace", params, changes));
  const records = feedback.data?.records ?? [];
  const count = records.filter((record) => !spanId || record.spanId === spanId).length;
  const tab = params.get("tab") ?? "conversation";
  const feedbackTab = html`
    <${FeedbackTab} key=${spanId} traceId=${traceId} spanId=${spanId} layout=${layout} feedback=${feedback}
      answer=${conversation.loading ? null : conversation.data?.turn.output} />
  `;

  const missing = () => html`
    <div class="toolbar"><h1>Trace</h1><code>${traceId}</code></div>
    <p class="notice warn">
      This trace has not arrived yet, or is no longer stored. If it arrives, it will appear here.
    </p>
    <section class="card panel stack"><h2>Feedback</h2>${feedbackTab}</section>
  `;
  const found = () => html`
    <${Heading} traceId=${traceId} layout=${layout} />
    <div class="trace card">
      <${SpanTree} layout=${layout} records=${records} selected=${spanId} onSelect=${(span) => show({ span })} />
      <section class="panel" aria-label="Selection">
        <h2>${row?.span.name ?? "Whole trace"}</h2>
        <${Tabs} label="Show" value=${tab} onChange=${(value) => show({ tab: value })}
          options=${[
            ["conversation", "Conversation"],
            ["feedback", html`Feedback <span class="count">${count}</span>`],
            ["details", "Details"],
          ]} />
        <div class="panel-body" tabindex="0">
          ${tab === "feedback"
            ? feedbackTab
            : tab === "details"
                ? html`<${SpanDetails} span=${(row ?? layout.rows[0]).span} />`
                : html`<${Loaded} from=${conversation}>${(data) => data && html`<${Conversation} ...${data} />`}<//>`}
        </div>
      </section>
    </div>
  `;
  return html`<${Loaded} from=${trace}>${(data) => (data ? found() : missing())}<//>`;
}

function Heading({ traceId, layout: { rows, startMs, totalMs } }) {
  const { span: main } = rows.find(({ span }) => span.entityName) ?? rows[0];
  return html`
    <div class="toolbar">
      <h1>${main.entityName ?? main.name}</h1>
      <span class="muted">${formatInstant(startMs)} · ${formatDuration(totalMs)} · ${plural(rows.length, "span")}</span>
      <span class="spacer" />
      <code>${traceId}</code>
    </div>
    <${Facts} of=${main} />
  `;
}
