import { html } from "../lib/preact.js";

/** One choice among a few, as buttons. `options` are pairs of value and label. */
export const Tabs = ({ label, options, value, onChange, look = "tabs" }) => html`
  <div class=${look} role="group" aria-label=${label}>
    ${options.map(([option, text]) => html`
      <button type="button" key=${option} aria-pressed=${option === value} onClick=${() => onChange(option)}>
        ${text}
      </button>
    `)}
  </div>
`;
