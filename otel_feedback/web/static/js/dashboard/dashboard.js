// One type from one source at a time, so that unlike figures are never blended.
import { apiQuery } from "../lib/filters.js";
import { formatNumber } from "../lib/format.js";
import { SLOW_POLL_MS, useChanges, useGet } from "../lib/load.js";
import { addDays, bucketsOf, periodParams, readPeriod, startOfDay } from "../lib/period.js";
import { html, useState } from "../lib/preact.js";
import { changed, go, link } from "../lib/router.js";
import { Filters, PeriodPicker } from "../ui/filter-bar.js";
import { UnlessFirstRun } from "../ui/first-run.js";
import { Empty, Loaded } from "../ui/states.js";
import { Tabs } from "../ui/tabs.js";
import { Breakdown } from "./breakdown.js";
import { loadChartLibrary } from "./chart.js";
import { Distribution } from "./distribution.js";
import { Exporters } from "./exporters.js";
import { Headline } from "./headline.js";
import { metricOf } from "./metric.js";
import { Trend, Volume } from "./trend.js";

const DEFAULT_RANGE = "14d";
const pairOf = (type) => JSON.stringify([type.feedbackType, type.feedbackSource]);

export function Dashboard({ params }) {
  useState(loadChartLibrary); // so that it arrives with the figures, not after them
  const period = readPeriod(params, DEFAULT_RANGE);
  const anyType = changed(params, { feedbackType: null, feedbackSource: null });
  const types = useGet("/discovery/feedback-types", apiQuery(anyType, period));
  useChanges(types.reload, types.data?.types.length ? SLOW_POLL_MS : undefined);

  function content({ types: found }) {
    if (!found.length) return html`<${UnlessFirstRun}>${(latest) => html`<${NothingInPeriod} latest=${latest} />`}<//>`;
    const asked = (type) =>
      ["feedbackType", "feedbackSource"].every((name) => !params.has(name) || params.get(name) === type[name]);
    const type = found.find(asked);
    const choose = (pair) => {
      const [feedbackType, feedbackSource] = JSON.parse(pair);
      go(link("dashboard", params, { feedbackType, feedbackSource }));
    };
    const options = found.map((one) => [
      pairOf(one),
      html`
        ${one.feedbackType} <span class="muted">${one.feedbackSource || "no source"}</span>
        <span class="count">${formatNumber(one.count)}</span>
      `,
    ]);
    return html`
      <${Tabs} label="Type and source" options=${options} value=${type && pairOf(type)} onChange=${choose} />
      ${type
        ? html`<${TypeFigures} key=${pairOf(type)} type=${type} params=${params} period=${period} />`
        : html`<${Empty} title="No feedback of this type matches">Pick another type above, or widen the period.<//>`}
    `;
  }

  return html`
    <div class="toolbar">
      <h1>Dashboard</h1>
      <${Filters} view="dashboard" params=${params} own=${["feedbackType", "feedbackSource"]} />
      <span class="spacer" />
      <${PeriodPicker} view="dashboard" params=${params} period=${period} />
    </div>
    <${Loaded} from=${types}>${content}<//>
    <${Exporters} />
  `;
}

function NothingInPeriod({ latest }) {
  const end = addDays(startOfDay(latest.timestamp), 1);
  const href = link("dashboard", {}, periodParams({ start: addDays(end, -parseInt(DEFAULT_RANGE)), end }));
  return html`<${Empty} title="No feedback matches in this period"><a href=${href}>Show the latest feedback</a><//>`;
}

function TypeFigures({ type: { feedbackType, feedbackSource, count, numericCount }, params, period }) {
  const buckets = bucketsOf(period);
  const selected = changed(params, { feedbackType, feedbackSource });
  const query = [...apiQuery(selected), ["type", feedbackType], ["edges", buckets.edges.join()]];
  const overview = useGet("/review/overview", query);
  useChanges(overview.reload, SLOW_POLL_MS);
  const metric = overview.data && metricOf(overview.data);

  // The figures of a type with numbers leave out its text values, and so must the records behind them.
  const numbersOnly =
    metric && numericCount < count && !params.has("value.min") ? { "value.min": overview.data.scale[0] } : {};
  const shown = period.range ? period : { start: buckets.current[0].start, end: buckets.edges.at(-1) };
  const behind = changed(selected, { ...periodParams(shown), ...numbersOnly, by: null, status: "all" });

  return html`
    <${Loaded} from=${overview}>
      ${(data) => {
        const shared = { overview: data, metric, buckets, behind };
        const fits = data.points.length === buckets.current.length; // not so while another period loads
        return html`
          <${Headline} ...${shared} />
          <div class="charts">
            ${metric && html`
              <section class="card wide">
                <h2>${metric.name} over time</h2>${fits && html`<${Trend} ...${shared} />`}
              </section>
            `}
            <section class="card">
              <h2>${metric ? "Distribution" : "Commonest values"}</h2><${Distribution} ...${shared} />
            </section>
            <section class=${metric ? "card" : "card wide"}>
              <h2>Volume</h2>${fits && html`<${Volume} ...${shared} />`}
            </section>
          </div>
        `;
      }}
    <//>
    <${Breakdown} params=${params} query=${query} metric=${metric} behind=${behind} />
  `;
}
