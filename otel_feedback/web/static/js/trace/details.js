import { asText, formatInstant, plural } from "../lib/format.js";
import { html } from "../lib/preact.js";

const Pairs = ({ of }) => html`
  <dl class="pairs">
    ${Object.entries(of).map(([name, value]) => html`
      <dt>${name}</dt><dd>${asText(value)}</dd>
    `)}
  </dl>
`;

const basics = ({ name, spanId, kind, status, startedAt }) => ({
  name,
  "span id": spanId,
  kind,
  status,
  started: formatInstant(startedAt),
});

export const SpanDetails = ({ span }) => html`
  <div class="stack">
    ${span.error && html`
      <div class="notice bad">
        <pre>
          ${[span.error.name, span.error.message, span.error.stack].filter(Boolean).join("\n") || "The span failed."}
        </pre>
      </div>
    `}
    <${Pairs} of=${basics(span)} />
    <h3>Attributes</h3>
    <${Pairs} of=${span.attributes} />
    ${span.events.map((event) => html`<h3>Event: ${event.name}</h3><${Pairs} of=${event.attributes} />`)}
    ${span.eventsLeftOut > 0 && html`<p class="muted">${plural(span.eventsLeftOut, "more event")} not shown.</p>`}
  </div>
`;
