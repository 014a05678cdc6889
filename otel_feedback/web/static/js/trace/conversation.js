// Messages with their tool calls and results, below the earlier turns of the thread.
import { get, nullIfMissing } from "../lib/api.js";
import { formatInstant, formatList, plural } from "../lib/format.js";
import { useLoad } from "../lib/load.js";
import { html } from "../lib/preact.js";
import { traceLink } from "../lib/router.js";
import { Icon } from "../ui/icon.js";
import { Empty } from "../ui/states.js";

/** Its data is null without a trace. It is read again when `revision` changes. */
export function useConversation(traceId, spanId, revision) {
  const path = `/review/conversation/${encodeURIComponent(traceId)}`;
  return useLoad(`${path} ${spanId} ${revision}`, (signal) =>
    traceId ? get(path, spanId ? { spanId } : {}, signal).catch(nullIfMissing) : null,
  );
}

export const NO_CONTENT = "Most instrumentation records message content only when it is told to.";

export const Bubble = ({ role, name = role, text }) => html`
  <div class=${role === "user" ? "bubble user" : "bubble"}>
    <span class="speaker">${name}</span>
    <p class="text" dir="auto">${text}</p>
  </div>
`;

const PARTS = { input: "the question", output: "the answer", messages: "the history" };

/** Names the `parts` of a turn that did not arrive whole. */
export const Cut = ({ parts }) =>
  parts.length > 0 && html`
    <p class="notice warn">A size limit in the sender cut ${formatList(parts.map((part) => PARTS[part]))} short.</p>
  `;

export function Conversation({ turn, tools, earlier, earlierCount, unfolded }) {
  const afterQuestion = turn.messages.findLastIndex(({ role }) => role === "user") + 1;
  const messages = turn.messages.toSpliced(afterQuestion, 0, ...tools);
  return html`
    <div class="stack">
      ${earlier.length > 0 && html`<${EarlierTurns} turns=${earlier} count=${earlierCount} open=${unfolded} />`}
      ${messages.map((message) => html`<${Message} ...${message} />`)}
      <${Cut} parts=${turn.cut} />
      ${!turn.messages.length && html`
        <${Empty} level="h3" title="No messages here">${turn.contentHint ?? NO_CONTENT}<//>
      `}
    </div>
  `;
}

function Message({ role, text, toolCalls, toolResults }) {
  if (role === "system")
    return html`<details class="fold"><summary>System prompt</summary><p class="text" dir="auto">${text}</p></details>`;
  const tool = (what, name, content) => html`
    <div class="tool-use">
      <span class="speaker"><${Icon} name="tool" />${what} <code>${name}</code></span>
      ${content && html`<pre>${content}</pre>`}
    </div>
  `;
  return html`
    ${text && html`<${Bubble} role=${role} text=${text} />`}
    ${toolCalls.map((call) => tool("Tool call", call.name, call.arguments))}
    ${toolResults.map((result) => tool("Tool result", result.name, result.result))}
  `;
}

const EarlierTurns = ({ turns, count, open }) => html`
  <details class="fold" open=${open}>
    <summary>${plural(count, "earlier turn")} in this thread</summary>
    <div class="stack">
      ${count > turns.length && html`
        <p class="muted">These are the latest ${turns.length}. Open the first to go further back.</p>
      `}
      ${turns.map(({ traceId, startedAt, input, output }) => html`
        <a class="small" href=${traceLink(traceId)}>${formatInstant(startedAt)}</a>
        ${input && html`<${Bubble} role="user" text=${input} />`}
        ${output && html`<${Bubble} role="assistant" text=${output} />`}
      `)}
    </div>
  </details>
`;
