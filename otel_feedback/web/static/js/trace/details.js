import { formatInstant } from "../lib/format.js";
import { html } from "../lib/preact.js";

const Pairs = ({ of }) => html`
  <dl class="pairs">
    ${Object.entries(of).map(([name, value]) => html`<dt>${name}</dt><dd>${typeof value === "string" ? value : JSON.stringify(value)}</dd>`)}
  </dl>
`;

export const SpanDetails = ({ span }) => html`
  <div class="stack">
    ${span.error && html`<div class="notice bad"><pre>${[span.error.name, span.error.message, span.error.stack].filter(Boolean).join("\n") || "The span failed."}</pre></div>`}
    <${Pairs} of=${{ name: span.name, "span id": span.spanId, kind: span.kind, status: span.status, started: formatInstant(span.startedAt) }} />
    <h3>Attributes</h3>
    <${Pairs} of=${span.attributes} />
    ${span.events.map((event) => html`<h3>Event: ${event.name}</h3><${Pairs} of=${event.attributes} />`)}
  </div>
`;
