// What the comments are about, for a server that has themes turned on.
import { formatNumber, formatPercent, plural } from "../lib/format.js";
import { jsonFilters, recordsLink } from "../lib/json-filters.js";
import { html, useState } from "../lib/preact.js";
import { Loaded } from "../ui/states.js";
import { NOW_AND_THEN, useAnswer } from "./loading.js";

const AT_FIRST = 5;
const STATUSES = { new: "New", growing: "Growing" };

export function Themes({ period, behind }) {
  const request = { filters: jsonFilters(behind, period) };
  // Comments join their themes some time after they are stored, which the change feed does not show.
  const found = useAnswer("/feedback/themes", request, NOW_AND_THEN);
  return html`
    <section class="card themes" aria-label="Themes">
      <h2>What the comments are about</h2>
      <${Loaded} from=${found}>${(data) => html`<${List} ...${data} behind=${behind} />`}<//>
    </section>
  `;
}

/** The largest few, led by any that is new or growing, however small. */
function List({ themes, other, otherFilters, pending, behind }) {
  const [showsAll, setShowsAll] = useState(false);
  const ordered = themes.toSorted((a, b) => !a.status - !b.status);
  const shown = showsAll ? ordered : ordered.filter(({ status }, at) => status || at < AT_FIRST);
  const row = ({ id, name, status, examples, trend, count, negativeRate, filters }) => html`
    <tr key=${id}>
      <th scope="row">
        <a href=${recordsLink(behind, filters)}>${name}</a>
        ${status && html` <span class="badge warn">${STATUSES[status]}</span>`}
        <p class="muted small examples" title=${examples.join("\n")}>
          ${examples.map((text) => html`<q>${text}</q>`)}
        </p>
      </th>
      <td class="wide-only"><${Sparkline} counts=${trend} /></td>
      <td>${formatNumber(count)}</td>
      <td>${negativeRate === null ? "–" : formatPercent(negativeRate)}</td>
    </tr>
  `;
  return html`
    ${themes.length > 0 && html`
      <table>
        <thead><tr><th>Theme</th><th class="wide-only">Trend</th><th>Comments</th><th>Negative</th></tr></thead>
        <tbody>${shown.map(row)}</tbody>
      </table>
    `}
    <p class="toolbar muted small">
      ${shown.length < themes.length && html`
        <button type="button" class="link" onClick=${() => setShowsAll(true)}>Show all ${themes.length} themes</button>
      `}
      ${other > 0 && html`<a href=${recordsLink(behind, otherFilters)}>${plural(other, "comment")} in no theme</a>`}
      ${pending > 0 && html`<span>${plural(pending, "comment")} not yet read</span>`}
      ${themes.length + other + pending === 0 && "There are no comments in this period."}
    </p>
  `;
}

function Sparkline({ counts }) {
  const most = Math.max(...counts, 1);
  return html`
    <span class="sparkline" role="img" aria-label=${`Comments over time: ${counts.join(", ")}`}>
      ${counts.map((count) => html`<i style=${{ height: `${(100 * count) / most}%` }} />`)}
    </span>
  `;
}
