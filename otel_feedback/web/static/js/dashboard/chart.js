// Chart.js, dressed in the page's theme.
import { useLatest, useLoad } from "../lib/load.js";
import { html, useEffect, useRef } from "../lib/preact.js";
import { go } from "../lib/router.js";
import { useTheme } from "../lib/theme.js";
import { Failure } from "../ui/states.js";

export const loadChartLibrary = () => import("../../vendor/chart.js/chart.js");

const marking = (marks, color) => ({
  id: "marks",
  beforeDatasetsDraw({ ctx, scales, chartArea: { top, height } }) {
    ctx.save();
    ctx.fillStyle = color;
    for (const at of marks) ctx.fillRect(scales.x.getPixelForValue(at) - 1, top, 2, height);
    ctx.restore();
  },
});

/**
 * `datasets(color)` is given a way to resolve the style sheet's colours; it runs again when `version` changes.
 * `href(index, datasetIndex)` says where a click leads, and `describe(index)` gives a tooltip's lines.
 * `marks` are the indexes to draw an upright line at.
 */
export function Chart({ type, label, labels, datasets, yAxis, stacked, describe, href, version, marks = [] }) {
  const [canvas, theme, latest] = [useRef(), useTheme(), useLatest({ href, describe })];
  const library = useLoad("chart", loadChartLibrary);
  useEffect(() => {
    if (!library.data) return;
    const element = canvas.current;
    const color = (name) => {
      element.style.color = `var(--${name})`;
      return getComputedStyle(element).color;
    };
    const ticks = { color: color("muted"), font: { size: 11 } };
    globalThis.Chart.defaults.font.family = getComputedStyle(element).fontFamily;
    const chart = new globalThis.Chart(element, {
      type,
      data: { labels, datasets: datasets(color) },
      plugins: [marking(marks, color("bad-fill"))],
      options: {
        animation: false,
        maintainAspectRatio: false,
        interaction: { mode: "index", intersect: false },
        onClick(event, [nearby]) {
          const [hit = nearby] = chart.getElementsAtEventForMode(event, "nearest", { intersect: true }, false);
          if (hit) go(latest.current.href(hit.index, hit.datasetIndex));
        },
        scales: {
          x: {
            stacked,
            grid: { display: false },
            border: { color: color("line") },
            ticks: { ...ticks, maxRotation: 0, autoSkipPadding: 20 },
          },
          y: {
            stacked,
            grid: { color: color("grid"), drawTicks: false },
            border: { display: false },
            ...yAxis,
            ticks: { ...ticks, padding: 8, maxTicksLimit: 6, ...yAxis.ticks },
          },
        },
        plugins: {
          legend: { display: false },
          tooltip: {
            displayColors: false,
            padding: 10,
            filter: (_, position) => position === 0,
            callbacks: { label: ({ dataIndex }) => latest.current.describe(dataIndex) },
          },
        },
      },
    });
    return () => chart.destroy();
  }, [library.data, theme, version, `${marks}`]);
  if (library.error) return html`<${Failure} error=${library.error} />`;
  return html`<div class="chart"><canvas ref=${canvas} role="img" aria-label=${label} /></div>`;
}
