// The charts over time, and the table that gives keyboards and screen readers the same figures and links.
import { formatNumber, plural } from "../lib/format.js";
import { periodParams } from "../lib/period.js";
import { html, useState } from "../lib/preact.js";
import { link } from "../lib/router.js";
import { Marked } from "./alerts.js";
import { Chart } from "./chart.js";
import { formatInterval } from "./metric.js";

const recordsIn = (behind, bucket) => link("inbox", behind, periodParams(bucket));
const Legend = ({ entries }) => html`
  <p class="legend">${Object.entries(entries).map(([kind, text]) => html`<span><i class=${kind} />${text}</span>`)}</p>
`;

export function Trend({ overview, metric, buckets, behind, alerts }) {
  const { points, previousPoints } = overview;
  const line = (from, read, style) => ({
    data: from.map(read),
    pointRadius: 0,
    pointHoverRadius: 0,
    borderWidth: 0,
    spanGaps: true,
    cubicInterpolationMode: "monotone",
    ...style,
  });
  const dots = (fill, radius) => ({
    borderColor: fill,
    backgroundColor: fill,
    pointRadius: points.length > 45 ? 1.5 : radius,
    pointHoverRadius: 5,
    pointHitRadius: 6,
    clip: false,
  });
  const datasets = (color) => [
    line(points, (point) => point.mean, { ...dots(color("accent"), 3), borderWidth: 2.25 }),
    line(previousPoints, (point) => point.mean, { ...dots(color("faint"), 1.5), borderWidth: 1.5, borderDash: [4, 4] }),
    line(points, (point) => point.interval?.low ?? null),
    line(points, (point) => point.interval?.high ?? null, { fill: "-1", backgroundColor: color("band") }),
  ];
  const summary = (point) =>
    point.count ? `${metric.format(point.mean)} of ${plural(point.count, metric.noun)}` : `no ${metric.noun}s`;
  const describe = (at) => [
    `${metric.name}: ${summary(points[at])}`,
    ...(points[at].count ? [`95% interval: ${formatInterval(metric, points[at].interval)}`] : []),
    `${buckets.previous[at].label}: ${summary(previousPoints[at])}`,
    ...new Set(alerts.filter((alert) => alert.at === at).map(({ name }) => `The alert “${name}” fired`)),
  ];
  const legend = { current: "This period", band: "95% interval", previous: "Previous period" };
  return html`
    <${Legend} entries=${alerts.length ? { ...legend, mark: "Alert" } : legend} />
    <${Chart} type="line" label=${`${metric.name} over time, against the previous period`} version=${overview}
      labels=${buckets.current.map((bucket) => bucket.label)} datasets=${datasets} describe=${describe}
      yAxis=${{ suggestedMax: metric.scale[1], ticks: { callback: metric.tick } }} marks=${alerts.map(({ at }) => at)}
      href=${(at, dataset) => recordsIn(behind, (dataset === 1 ? buckets.previous : buckets.current)[at])} />
    <${Marked} alerts=${alerts} />
  `;
}

export function Volume({ overview, metric, buckets, behind }) {
  const { points } = overview;
  const bars = (read, backgroundColor) => ({
    data: points.map(read),
    backgroundColor,
    borderRadius: 2,
    maxBarThickness: 28,
  });
  const datasets = (color) => [
    bars((point) => point.negative, color("bad-fill")),
    bars((point) => point.count - point.negative, color("accent-fill")),
  ];
  const describe = (at) => [
    plural(points[at].count, metric?.noun ?? "record"),
    ...(metric ? [`${formatNumber(points[at].negative)} negative`] : []),
  ];
  return html`
    ${metric && html`<${Legend} entries=${{ negative: "Negative", rest: "Other" }} />`}
    <${Chart} type="bar" stacked label="Feedback over time" version=${overview}
      labels=${buckets.current.map((bucket) => bucket.label)} datasets=${datasets} describe=${describe}
      yAxis=${{ ticks: { precision: 0, maxTicksLimit: 4 } }} href=${(at) => recordsIn(behind, buckets.current[at])} />
    <${AsTable} overview=${overview} metric=${metric} buckets=${buckets} behind=${behind} />
  `;
}

function AsTable({ overview: { points, previousPoints }, metric, buckets, behind }) {
  const [open, setOpen] = useState(false);
  const mean = (point) => html`<td>${point.count ? metric.format(point.mean) : "–"}</td>`;
  return html`
    <details class="as-table" onToggle=${(event) => setOpen(event.target.open)}>
      <summary>Show as a table</summary>
      ${open && html`
        <table>
          <thead><tr><th>From</th><th>Count</th>${metric && html`<th>${metric.name}</th><th>Previous</th>`}</tr></thead>
          <tbody>
            ${buckets.current.map((bucket, at) => html`
              <tr>
                <th scope="row"><a href=${recordsIn(behind, bucket)}>${bucket.label}</a></th>
                <td>${formatNumber(points[at].count)}</td>
                ${metric && [points[at], previousPoints[at]].map(mean)}
              </tr>
            `)}
          </tbody>
        </table>
      `}
    </details>
  `;
}
