// One type from one source at a time, so that unlike figures are never blended.
import { get } from "../lib/api.js";
import { formatNumber } from "../lib/format.js";
import { useLoad } from "../lib/load.js";
import { bucketsOf, describePeriod, periodParams, startOfDay, usePeriod } from "../lib/period.js";
import { html, useLayoutEffect, useRef, useState } from "../lib/preact.js";
import { changed, go, link, replace } from "../lib/router.js";
import { Filters, PeriodPicker } from "../ui/filter-bar.js";
import { UnlessFirstRun } from "../ui/first-run.js";
import { Empty, Loaded } from "../ui/states.js";
import { Tabs } from "../ui/tabs.js";
import { alertsOnTrend, Firing, useAlerts } from "./alerts.js";
import { Breakdown, METADATA } from "./breakdown.js";
import { loadChartLibrary } from "./chart.js";
import { Distribution } from "./distribution.js";
import { Exporters } from "./exporters.js";
import { Findings } from "./findings.js";
import { Headline } from "./headline.js";
import { FIGURES } from "./loading.js";
import { metricOf } from "./metric.js";
import { Themes } from "./themes.js";
import { Trend, Volume } from "./trend.js";
import { chosenType, figuresQuery, loadTypes, numbersOnly, PAIR, pairOf, readPair, withType } from "./types.js";

export const DEFAULT_RANGE = "14d";

/** Everything that the cards show, with the address and period that it is for, so that they change together. */
async function loadFigures(params, period, signal) {
  const types = await loadTypes(params, period, signal);
  const type = chosenType(types, params);
  if (!type) return { params, period, types };

  const selected = withType(params, type);
  const [buckets, by] = [bucketsOf(period), params.get("by") ?? "entityName"];
  const query = figuresQuery(selected, buckets.edges);
  const [overview, groups] = await Promise.all([
    get("/review/overview", query, signal),
    by === METADATA ? null : get("/review/groups", [...query, ["by", by]], signal),
  ]);
  return { params: selected, period, types, type, buckets, overview, by, groups };
}

export function Dashboard({ params }) {
  useState(loadChartLibrary); // so that it arrives with the figures, not after them
  const period = usePeriod(params, DEFAULT_RANGE);
  const [address, pinned] = [link("dashboard", params), useRef({})];
  const asked = address === pinned.current.shown ? pinned.current.asked : address;
  const figures = useLoad(`${asked} ${period.start}`, (signal) => loadFigures(params, period, signal), FIGURES);
  const alerts = useAlerts();

  // The type goes into the address, so that neither another period nor new feedback changes it. Both addresses
  // stand for the same figures, which are not read again.
  const shown = !figures.loading && figures.data?.type && link("dashboard", figures.data.params);
  useLayoutEffect(() => {
    if (!shown || shown === address) return;
    pinned.current = { asked, shown };
    replace(shown);
  }, [shown, address]);

  function content(data) {
    const { types, type } = data;
    if (!types.length) return html`<${UnlessFirstRun}>${(latest) => html`<${NothingInPeriod} latest=${latest} />`}<//>`;
    const choose = (pair) => go(link("dashboard", params, readPair(pair)));
    const options = types.map((one) => [
      pairOf(one),
      html`
        ${one.feedbackType} <span class="muted">${one.feedbackSource || "no source"}</span>
        <span class="count">${formatNumber(one.count)}</span>
      `,
    ]);
    return html`
      <${Tabs} label="Type and source" options=${options} value=${type && pairOf(type)} onChange=${choose} />
      ${type
        ? html`<${TypeFigures} key=${pairOf(type)} ...${data} alerts=${alerts} />`
        : html`
            <${Empty} title=${`No ${data.params.get("feedbackType") ?? ""} feedback matches in this period`}>
              Pick another type above, or widen the period.
            <//>
          `}
    `;
  }

  return html`
    <div class="toolbar">
      <h1>Dashboard</h1>
      <${Filters} view="dashboard" params=${params} own=${PAIR} />
      <span class="spacer" />
      ${period.range && html`<span class="muted small wide-only">${describePeriod(period)}</span>`}
      <${PeriodPicker} view="dashboard" params=${params} period=${period} />
    </div>
    <${Firing} alerts=${alerts} />
    <${Loaded} from=${figures}>${content}<//>
    <${Exporters} />
  `;
}

function NothingInPeriod({ latest }) {
  const end = startOfDay(latest.timestamp, 1);
  const href = link("dashboard", {}, periodParams({ start: startOfDay(end, -parseInt(DEFAULT_RANGE)), end }));
  return html`<${Empty} title="No feedback matches in this period"><a href=${href}>Show the latest feedback</a><//>`;
}

function TypeFigures({ params, period, type, buckets, overview, by, groups, alerts }) {
  const metric = metricOf(overview);
  const counted = numbersOnly(params, type, overview.scale);
  const behind = changed(counted, { ...periodParams(period), by: null, status: "all" });
  const shared = { params, period, overview, metric, buckets, behind };
  const marked = alertsOnTrend(alerts, params, buckets.current, overview.byEvaluator);
  return html`
    ${metric && overview.current.count > 0 && html`<${Findings} ...${shared} />`}
    <${Headline} ...${shared} />
    <div class="charts">
      ${metric && html`
        <section class="card wide"><h2>${metric.name} over time</h2><${Trend} ...${shared} alerts=${marked} /></section>
      `}
      <section class="card">
        <h2>${metric ? "Distribution" : "Commonest values"}</h2><${Distribution} ...${shared} />
      </section>
      <section class=${metric ? "card" : "card wide"}><h2>Volume</h2><${Volume} ...${shared} /></section>
    </div>
    ${overview.hasThemes && html`<${Themes} ...${shared} />`}
    <${Breakdown} params=${params} by=${by} groups=${groups} metric=${metric} behind=${behind} />
  `;
}
