import { formatNumber } from "../lib/format.js";
import { useGet } from "../lib/load.js";
import { html } from "../lib/preact.js";
import { Age, Loaded } from "../ui/states.js";
import { NOW_AND_THEN } from "./loading.js";

const COUNTS = ["delivered", "backlog", "waiting", "parked"];
const NONE = html`<p class="muted">None is configured, so feedback stays on this server.</p>`;
const STATES = {
  ok: ["good", "Healthy"],
  retrying: ["warn", "Retrying"],
  paused: ["bad", "Paused"],
  held: ["warn", "Held"],
};

function State({ state, parked }) {
  const [tone, text] = state === "ok" && parked ? ["warn", "Some refused"] : STATES[state];
  return html`<span class=${`badge ${tone}`}>${text}</span>`;
}

export function Exporters() {
  const exporters = useGet("/exporters", [], NOW_AND_THEN);
  const row = (one) => html`
    <li>
      <div class="record-head">
        <b>${one.name}</b><${State} ...${one} /><span class="spacer" />
        <span class="muted">
          ${COUNTS.map((name) => `${formatNumber(one[name])} ${name}`).join(" · ")}
          ${one.backlog > 0 && ` · ${formatNumber(Math.round(one.lagSeconds))} s behind`}
          ${one.lastDeliveryAt && html` · last sent <${Age} time=${one.lastDeliveryAt} />`}
        </span>
      </div>
      ${one.lastError && html`
        <p class="text small muted">Last error, <${Age} time=${one.lastErrorAt} />: ${one.lastError}</p>
      `}
    </li>
  `;
  return html`
    <section class="card exporters">
      <h2>Exporters</h2>
      <${Loaded} from=${exporters}>
        ${({ exporters: all }) => (all.length ? html`<ul class="stack">${all.map(row)}</ul>` : NONE)}
      <//>
    </section>
  `;
}
