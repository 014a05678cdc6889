// Why feedback is negative, and why that changed. The search is asked for once the figures are on the screen.
import { formatPercent } from "../lib/format.js";
import { jsonFilters, recordsLink } from "../lib/json-filters.js";
import { html } from "../lib/preact.js";
import { Loaded } from "../ui/states.js";
import { FIGURES, useAnswer } from "./loading.js";

const KINDS = { worse: ["bad", "Got worse"], better: ["good", "Got better"], shift: ["warn", "Traffic shifted"] };

export function Findings({ period, behind, metric, overview: { current, previous } }) {
  const request = { feedbackType: behind.get("feedbackType"), filters: jsonFilters(behind, period) };
  const share = ({ negative, count }) => formatPercent(negative / count);
  return html`
    <section class="card findings" aria-label="Findings">
      <div class="columns">
        <${Drivers} request=${request} behind=${behind} title=${`What negative ${metric.noun}s have in common`} />
        ${previous.count > 0 && html`
          <${Drivers} request=${{ ...request, comparePeriod: "previous_period" }} behind=${behind} title="What changed"
            note=${`${share(current)} negative, against ${share(previous)} in the previous period`} />
        `}
      </div>
      <p class="muted small">This is association, not proof. Open a finding to read its records.</p>
    </section>
  `;
}

function Drivers({ title, note, request, behind }) {
  const found = useAnswer("/feedback/drivers", request, FIGURES);
  const row = ({ description, filters, kind }) => html`
    <li>
      <a href=${recordsLink(behind, filters)}>
        ${kind in KINDS && html`<span class=${`badge ${KINDS[kind][0]}`}>${KINDS[kind][1]}</span> `}
        <${Sentence} text=${description} />
      </a>
    </li>
  `;
  return html`
    <div role="group" aria-label=${title}>
      <div class="card-head"><h2>${title}</h2>${note && html`<span class="muted small">${note}</span>`}</div>
      <${Loaded} from=${found}>
        ${({ drivers }) =>
          drivers.length ? html`<ul>${drivers.map(row)}</ul>` : html`<p class="muted nothing">Nothing stands out.</p>`}
      <//>
    </div>
  `;
}

/** Its subject in bold. That may hold users' text, but the figures after the last colon hold none. */
function Sentence({ text }) {
  const at = text.lastIndexOf(": ");
  return html`<b>${text.slice(0, at)}</b>${text.slice(at)}`;
}
