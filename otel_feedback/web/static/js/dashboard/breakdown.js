// The figures by agent, model and so on, the worst first, each with its interval drawn on the type's scale.
import { DIMENSIONS, narrowed } from "../lib/filters.js";
import { formatNumber } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { go, link } from "../lib/router.js";
import { submitted } from "../ui/dialog.js";
import { metadataKeys, Suggesting, useRecentRecords } from "../ui/filter-bar.js";
import { Tabs } from "../ui/tabs.js";
import { CountChange, MeanChange } from "./change.js";
import { formatInterval } from "./metric.js";

export const METADATA = "metadata.";

export function Breakdown({ params, by, groups, metric, behind }) {
  const isMetadata = by.startsWith(METADATA);
  const choose = (name) => go(link("dashboard", params, { by: name }));
  return html`
    <section class="card breakdown">
      <div class="card-head">
        <h2>Breakdown</h2>
        <${Tabs} look="segments" label="Break down by"
          options=${[...Object.entries(DIMENSIONS), [METADATA, "Metadata"]]}
          value=${isMetadata ? METADATA : by} onChange=${choose} />
      </div>
      ${isMetadata && html`
        <${MetadataKey} value=${by.slice(METADATA.length)} onChange=${(key) => choose(METADATA + key)} />
      `}
      ${groups && html`<div class="groups"><${Groups} ...${groups} by=${by} metric=${metric} behind=${behind} /></div>`}
    </section>
  `;
}

const MetadataKey = ({ value, onChange }) => html`
  <form class="toolbar" onSubmit=${submitted(({ key }) => onChange(key.trim()))}>
    <${Suggesting} name="key" aria-label="Metadata key" placeholder="Metadata key" defaultValue=${value}
      from=${metadataKeys(useRecentRecords())} />
    <button>Show</button>
  </form>
`;

function Groups({ by, groups, hasMore, metric, behind }) {
  if (!groups.length) return html`<p class="muted">No feedback in this period has it.</p>`;
  const ordered = metric ? groups.toSorted((a, b) => a.current.mean - b.current.mean) : groups;
  return html`
    <table>
      <thead>
        <tr>
          <th>${DIMENSIONS[by] ?? by}</th><th>Count</th>
          ${metric && html`<th>${metric.name}</th><th class="plot">95% interval</th>`}
          <th>Change</th>
        </tr>
      </thead>
      <tbody>
        ${ordered.map(({ label, current, previous }) => html`
          <tr>
            <th scope="row">
              <a href=${link("inbox", narrowed(behind, by, label))}>
                ${label || html`<em>${label === null ? "Not set" : "Empty"}</em>`}
              </a>
            </th>
            <td>${formatNumber(current.count)}</td>
            ${metric
              ? html`
                  <td>
                    <b>${metric.format(current.mean)}</b>
                    <span class="narrow-only small muted">${formatInterval(metric, current.interval)}</span>
                  </td>
                  <td class="plot"><${Interval} metric=${metric} ...${current} /></td>
                  <td><${MeanChange} metric=${metric} current=${current} previous=${previous} /></td>
                `
              : html`<td><${CountChange} current=${current.count} previous=${previous.count} /></td>`}
          </tr>
        `)}
      </tbody>
    </table>
    ${hasMore && html`
      <p class="muted small">These are the ${groups.length} largest groups. Add a filter to see the others.</p>
    `}
  `;
}

function Interval({ metric, mean, interval }) {
  const at = (value) => 100 * Math.min(Math.max(metric.share(value), 0), 1);
  return html`
    <span class="interval">
      <span class="axis">
        <i style=${{ left: `${at(interval.low)}%`, right: `${100 - at(interval.high)}%` }} />
        <b style=${{ left: `${at(mean)}%` }} />
      </span>
      <span class="muted small">${formatInterval(metric, interval)}</span>
    </span>
  `;
}
