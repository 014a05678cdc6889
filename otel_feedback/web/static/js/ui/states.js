// What stands in for content that is loading, failed or absent.
import { explain } from "../lib/filters.js";
import { formatAge, formatInstant } from "../lib/format.js";
import { html } from "../lib/preact.js";

export const Failure = ({ error, retry, isStale }) => html`
  <div class=${isStale ? "notice bad stale" : "notice bad"} role="alert">
    <span>${explain(error)}</span>
    ${retry && html`<button type="button" onClick=${retry}>Try again</button>`}
  </div>
`;

/** Takes the result of `useLoad`, and a function from its data to content. */
export function Loaded({ from: { data, error, loading, reload }, children }) {
  const isStale = error?.status === 0 && data !== undefined;
  return html`
    ${error && html`<${Failure} error=${error} isStale=${isStale} retry=${reload} />`}
    ${data !== undefined
      ? html`<div class="loaded" aria-busy=${loading}>${children(data)}</div>`
      : !error &&
          html`<div class="skeleton" role="status" aria-busy="true" aria-label="Loading"><i /><i /><i /></div>`}
  `;
}

export const Empty = ({ title, level = "h2", children }) =>
  html`<div class="empty"><${level}>${title}<//>${children && html`<p>${children}</p>`}</div>`;

export const Age = ({ time }) =>
  html`<time datetime=${new Date(time).toISOString()} title=${formatInstant(time)}>${formatAge(time)}</time>`;
