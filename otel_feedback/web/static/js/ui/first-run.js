import { LIVE, ON_FEEDBACK, useGet } from "../lib/load.js";
import { html } from "../lib/preact.js";
import { useSession } from "../lib/session.js";
import { Age, Loaded } from "./states.js";

/** For a view that found nothing: how to begin if the store is empty, and otherwise `children(latestRecord)`. */
export function UnlessFirstRun({ children }) {
  const latest = useGet("/feedback", { perPage: 1 }, ON_FEEDBACK);
  return html`
    <${Loaded} from=${latest}>${({ feedback: [record] }) => (record ? children(record) : html`<${FirstRun} />`)}<//>
  `;
}

function FirstRun() {
  const keyed = useSession().name !== null;
  const address = location.origin + location.pathname.replace(/\/$/, "");
  const curl = [
    `curl ${address}/api/observability/feedback`,
    ...(keyed ? [`-H "Authorization: Bearer $WRITE_KEY"`] : []),
    `-H 'Content-Type: application/json'`,
    `-d '{"feedback": {"feedbackType": "thumbs", "value": -1, "comment": "My first feedback"}}'`,
  ].join(" \\\n  ");
  const python = [
    "from otel_feedback import FeedbackRecorder\n",
    `feedback = FeedbackRecorder(tracer_provider, endpoint="${address}"${keyed ? ", api_key=write_key" : ""})`,
    "context = feedback.current_context()  # inside the span that answers",
    `feedback.vote("thumbs", -1, author="user-7", context=context, comment="Not what I asked")`,
  ].join("\n");
  return html`
    <section class="card stack first-run">
      <h2>Send your first feedback</h2>
      <p class="muted">Nothing has arrived yet. This page will show it as soon as it does.</p>
      <${Refusals} />
      <h3>Try it from a terminal</h3>
      <pre tabindex="0">${curl}</pre>
      <h3>Record it in your application</h3>
      <pre tabindex="0">${python}</pre>
      <p>
        Export your traces to <code>${address}/v1/traces</code> too, and each vote gains its question, answer, agent and
        model.
      </p>
    </section>
  `;
}

function Refusals() {
  const latest = useGet("/refusals", [], LIVE).data?.refusals[0];
  if (!latest) return null;
  return html`
    <p class="notice warn" role="alert">
      <span>The server refused ${latest.kind} <${Age} time=${latest.at} />: ${latest.reason}</span>
    </p>
  `;
}
