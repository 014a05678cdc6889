// Whether one side's mean is better than the other's.
import { signed } from "../dashboard/change.js";
import { FIGURES } from "../dashboard/loading.js";
import { metricOf } from "../dashboard/metric.js";
import { chosenType, figuresQuery, numbersOnly, withType } from "../dashboard/types.js";
import { ask, get } from "../lib/api.js";
import { formatNumber, formatPercent, plural } from "../lib/format.js";
import { jsonFilters, recordsLink } from "../lib/json-filters.js";
import { useLoad } from "../lib/load.js";
import { html } from "../lib/preact.js";
import { go, link } from "../lib/router.js";
import { Loaded } from "../ui/states.js";
import { Tabs } from "../ui/tabs.js";
import { edgesOf, loadSides, SidePicker, SIDES, WAYS } from "./sides.js";
import { namedIn, TypeSelect } from "./type-select.js";

const VERDICTS = {
  better: ["good", (a, b) => `${b} is better than ${a}`],
  worse: ["bad", (a, b) => `${b} is worse than ${a}`],
  same: ["neutral", (a, b) => `${b} is about the same as ${a}`],
  open: ["neutral", () => "Too early to tell"],
};

async function loadDifference(address, shared, period, type, signal) {
  const selected = numbersOnly(withType(shared, type), type, type.scale);
  const [overview, choice] = await Promise.all([
    get("/review/overview", figuresQuery(selected, edgesOf(period)), signal),
    loadSides(address, selected, period, signal),
  ]);
  if (!choice.sides) return choice;
  const [a, b] = choice.sides.map((side) => jsonFilters(side.params, side.period));
  const result = await ask("/feedback/compare", { feedbackType: type.feedbackType, a, b }, [], signal);
  return { ...choice, result, metric: metricOf(overview) };
}

export function Difference({ params, shared, period, types }) {
  const type = chosenType(types, params) ?? namedIn(params);
  const key = JSON.stringify([`${shared}`, period.start, type.feedbackType, type.feedbackSource]);
  const choices = JSON.stringify(["by", ...SIDES].map((name) => params.get(name)));
  const found = useLoad(key + choices, (signal) => loadDifference(params, shared, period, type, signal), FIGURES);
  const { by = params.get("by"), sides } = found.data ?? {};
  // The sides on the screen are a start for any filters.
  const kept = (next, at) => (next === "filters" ? sides?.[at].own : null);
  const choose = (next) => go(link("compare", params, { by: next, a: kept(next, 0), b: kept(next, 1) }));
  return html`
    <section class="card" aria-label="Difference">
      <div class="card-head">
        <h2>Did a change help?</h2>
        <div class="toolbar">
          <${TypeSelect} label="Type and source" types=${types} value=${type}
            onChange=${(pair) => go(link("compare", params, pair))} />
          <${Tabs} look="segments" label="Compare by" options=${Object.entries(WAYS)} value=${by} onChange=${choose} />
        </div>
      </div>
      <${Loaded} from=${found}>
        ${(data) =>
          data.sides
            ? html`<div class="columns"><${Verdict} ...${data} /><${Sides} params=${params} ...${data} /></div>`
            : html`<p class="muted">There are fewer than two ${WAYS[data.by].toLowerCase()}s in this period.</p>`}
      <//>
    </section>
  `;
}

function Verdict({ by, sides, metric, result: { verdict, difference, confidenceInterval: interval, votesNeeded } }) {
  if (by === "filters" && `${sides[0].own}` === `${sides[1].own}`)
    return html`<p class="muted">Add a filter to A or B to tell them apart.</p>`;
  if (!interval) return html`<p class="muted">A comparison needs ${metric?.noun ?? "vote"}s on both sides.</p>`;
  const [tone, words] = VERDICTS[verdict];
  const amount = (change) => signed(change, metric.difference);
  return html`
    <div class=${`verdict ${tone}`}>
      <h3>${words(...sides.map(({ name }) => name))}</h3>
      <p>
        ${metric.name} of B against A: <b>${amount(difference)}</b>${" "}
        <span class="muted">(95% interval ${amount(interval.low)} to ${amount(interval.high)})</span>
      </p>
      <${AroundZero} difference=${difference} ...${interval} />
      ${votesNeeded && html`<p>About ${plural(votesNeeded, `more ${metric.noun}`)} would settle it.</p>`}
      <p class="muted small">Unless answers went to A and B at random, something else may explain a difference.</p>
    </div>
  `;
}

function AroundZero({ difference, low, high }) {
  const reach = 1.15 * Math.max(-low, high);
  const at = (value) => 50 + (50 * value) / reach;
  return html`
    <div class="around-zero" aria-hidden="true">
      <div class="axis">
        <i style=${{ left: `${at(low)}%`, right: `${100 - at(high)}%` }} /><b style=${{ left: `${at(difference)}%` }} />
      </div>
      <p class="muted small"><span>B is worse</span><span>0</span><span>B is better</span></p>
    </div>
  `;
}

function Sides({ params, by, values, sides, metric, result }) {
  const row = (letter, at) => {
    const { count, mean, negativeRate } = result[letter];
    return html`
      <tr>
        <th scope="row">
          <div class="toolbar">
            <span class="count">${letter.toUpperCase()}</span>
            <${SidePicker} params=${params} by=${by} values=${values} sides=${sides} at=${at} />
          </div>
        </th>
        <td><a href=${recordsLink(sides[at].params, {})}>${formatNumber(count)}</a></td>
        <td><b>${count ? metric.format(mean) : "–"}</b></td>
        <td class="wide-only">${count ? formatPercent(negativeRate) : "–"}</td>
      </tr>
    `;
  };
  return html`
    <table class="sides">
      <thead>
        <tr>
          <th>${WAYS[by]}</th><th>${metric?.counted ?? "Votes"}</th><th>${metric?.name ?? "Mean"}</th>
          <th class="wide-only">Negative</th>
        </tr>
      </thead>
      <tbody>${SIDES.map(row)}</tbody>
    </table>
  `;
}
