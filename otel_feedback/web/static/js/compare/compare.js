// The view for two questions about the same period and filters: did a change help, and do two raters agree?
import { DEFAULT_RANGE } from "../dashboard/dashboard.js";
import { FIGURES } from "../dashboard/loading.js";
import { ANY_TYPE, loadTypes, PAIR } from "../dashboard/types.js";
import { useLoad } from "../lib/load.js";
import { periodParams, usePeriod } from "../lib/period.js";
import { html } from "../lib/preact.js";
import { changed } from "../lib/router.js";
import { Filters, PeriodPicker } from "../ui/filter-bar.js";
import { Empty, Loaded } from "../ui/states.js";
import { Agreement, RATERS } from "./agreement.js";
import { Difference } from "./difference.js";
import { SIDES } from "./sides.js";

const NO_CHOICES = Object.fromEntries([...SIDES, ...RATERS, "by"].map((name) => [name, null]));

export function Compare({ params }) {
  const period = usePeriod(params, DEFAULT_RANGE);
  const shared = changed(params, { ...NO_CHOICES, ...ANY_TYPE, ...periodParams(period) });
  const load = async (signal) => ({ shared, period, types: await loadTypes(shared, period, signal) });
  const found = useLoad(`${shared} ${period.start}`, load, FIGURES);
  function content(data) {
    if (!data.types.length) return html`<${Empty} title="No feedback matches in this period" />`;
    const numeric = data.types.filter((type) => type.numericCount);
    return html`
      ${numeric.length > 0 && html`<${Difference} params=${params} ...${data} types=${numeric} />`}
      <${Agreement} params=${params} ...${data} />
    `;
  }
  return html`
    <div class="toolbar">
      <h1>Compare</h1>
      <${Filters} view="compare" params=${params} own=${[...PAIR, ...SIDES, ...RATERS]} />
      <span class="spacer" />
      <${PeriodPicker} view="compare" params=${params} period=${period} />
    </div>
    <${Loaded} from=${found}>${content}<//>
  `;
}
