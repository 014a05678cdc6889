// How far two raters agree. In the address, `first` and `second` each hold a type, a source and perhaps an author.
import { FIGURES } from "../dashboard/loading.js";
import { pairOf } from "../dashboard/types.js";
import { download } from "../inbox/export.js";
import { ask } from "../lib/api.js";
import { apiQuery, forPublicRoutes } from "../lib/filters.js";
import { formatMean, formatNumber, formatPercent, plural } from "../lib/format.js";
import { jsonFilters, recordsLink } from "../lib/json-filters.js";
import { useGet, useLoad } from "../lib/load.js";
import { html } from "../lib/preact.js";
import { changed, go, link } from "../lib/router.js";
import { Suggesting } from "../ui/filter-bar.js";
import { Icon } from "../ui/icon.js";
import { Loaded } from "../ui/states.js";
import { toastFailure } from "../ui/toasts.js";
import { namedIn, typeName, TypeSelect } from "./type-select.js";

export const RATERS = ["first", "second"];
const OUTCOMES = ["negative", "not negative"];
const MOST_LABEL_PAIRS = 12;

const raterName = (rater) => typeName(rater) + (rater.feedbackUserId ? ` by ${rater.feedbackUserId}` : "");

/** Unless the address names them: people's commonest type, and a judge or else another type of the same kind. */
function ratersIn(params, types) {
  const [first, second] = RATERS.map((name) => new URLSearchParams(params.get(name) ?? ""));
  const read = (given, usual) => {
    const { feedbackType, feedbackSource } = given.has("feedbackType") ? namedIn(given) : usual;
    return { feedbackType, feedbackSource, feedbackUserId: given.get("feedbackUserId") ?? undefined };
  };
  const a = read(first, types[0]);
  const hasNumbers = (type) => type?.numericCount > 0;
  const own = types.find((type) => pairOf(type) === pairOf(a));
  const others = types.filter((type) => pairOf(type) !== pairOf(a) && hasNumbers(type) === hasNumbers(own));
  return { a, b: read(second, others.find((type) => type.isEvaluator) ?? others[0] ?? a) };
}

export function Agreement({ params, shared, period, types }) {
  const { a, b } = ratersIn(params, types);
  const request = { a, b, filters: jsonFilters(shared, period) };
  const areOne = JSON.stringify(a) === JSON.stringify(b);
  const load = async (signal) =>
    areOne ? null : { a, b, shared, period, result: await ask("/feedback/agreement", request, [], signal) };
  const found = useLoad(JSON.stringify(request), load, FIGURES);
  const written = (rater) => changed([], rater);
  const choose = (name) => (rater) =>
    go(link("compare", params, { first: written(a), second: written(b), [name]: written(rater) }));
  return html`
    <section class="card" aria-label="Agreement">
      <div class="card-head">
        <h2>Do they agree?</h2>
        <div class="toolbar">
          <${RaterPicker} label="First rater" types=${types} rater=${a} onChange=${choose("first")} />
          <span class="muted">and</span>
          <${RaterPicker} label="Second rater" types=${types} rater=${b} onChange=${choose("second")} />
        </div>
      </div>
      <${Loaded} from=${found}>
        ${(data) =>
          data?.result.pairs
            ? html`<div class="columns"><${Figures} ...${data} /><${Cases} ...${data} /></div>`
            : html`
                <p class="muted">
                  ${data?.result.description ?? "Choose two sources, such as people and a judge, or name two authors."}
                </p>
              `}
      <//>
    </section>
  `;
}

function RaterPicker({ label, types, rater, onChange }) {
  const { feedbackUserId = "", ...type } = rater;
  const recent = useGet("/feedback", { ...type, perPage: 100 }).data?.feedback ?? [];
  return html`
    <span class="rater">
      <${TypeSelect} label=${label} types=${types} value=${type} onChange=${onChange} />
      <${Suggesting} key=${feedbackUserId} aria-label=${`${label}'s author`} placeholder="by anyone" required=${false}
        defaultValue=${feedbackUserId} from=${recent.map((record) => record.feedbackUserId)}
        onChange=${(event) => onChange({ ...type, feedbackUserId: event.target.value.trim() || null })} />
    </span>
  `;
}

function Figures({ shared, period, result: { pairs, agreement, kappa, rankCorrelation, disagreements } }) {
  const differing = changed(shared, { disagreement: JSON.stringify(disagreements.filters.disagreement) });
  const save = () => download("dataset", forPublicRoutes(apiQuery(differing, period))).catch(toastFailure);
  const figure = (name, value, meaning) =>
    value !== null && html`<p>${name} <b>${formatMean(value)}</b> <span class="muted">(${meaning})</span></p>`;
  return html`
    <div class="verdict">
      <h3>They agree on ${formatPercent(agreement)} of ${plural(pairs, "answer")}</h3>
      ${figure("Cohen's kappa", kappa, "0 is chance, 1 is full agreement")}
      ${figure("Rank correlation", rankCorrelation, "1 is the same order")}
      ${disagreements.count > 0 && html`
        <div class="toolbar">
          <a class="button" href=${recordsLink(shared, disagreements.filters)}>
            Open ${plural(disagreements.count, "disagreement")}
          </a>
          <button type="button" onClick=${save}><${Icon} name="download" />Export as a dataset</button>
        </div>
      `}
    </div>
  `;
}

function Cases({ a, b, result: { basis, cases } }) {
  const count = (one) =>
    html`<td><span class=${one.a === one.b ? "" : "badge warn"}>${formatNumber(one.count)}</span></td>`;
  if (basis === "label")
    return html`
      <table class="cases labels">
        ${cases.length > MOST_LABEL_PAIRS && html`<caption>The ${MOST_LABEL_PAIRS} commonest pairs</caption>`}
        <thead><tr><th>${raterName(a)}</th><th>${raterName(b)}</th><th>Answers</th></tr></thead>
        <tbody>
          ${cases.slice(0, MOST_LABEL_PAIRS).map((one) => html`
            <tr><td>${one.a}</td><td>${one.b}</td>${count(one)}</tr>
          `)}
        </tbody>
      </table>
    `;
  return html`
    <table class="cases">
      <thead>
        <tr><th rowspan="2">${raterName(a)}</th><th colspan="2">${raterName(b)}</th></tr>
        <tr>${OUTCOMES.map((outcome) => html`<th scope="col">${outcome}</th>`)}</tr>
      </thead>
      <tbody>
        ${OUTCOMES.map((outcome) => html`
          <tr>
            <th scope="row">${outcome}</th>
            ${OUTCOMES.map((other) => count(cases.find((one) => one.a === outcome && one.b === other)))}
          </tr>
        `)}
      </tbody>
    </table>
  `;
}
