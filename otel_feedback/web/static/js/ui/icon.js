import { html } from "../lib/preact.js";

const THUMB = "M7 11v9H4v-9zM7 11l4-8c2 0 3 1.2 2.7 3L13 9.5h5a2 2 0 0 1 2 2.4l-1.3 6.4a2 2 0 0 1-2 1.7H7";
const PATHS = {
  up: THUMB,
  down: THUMB, // turned over in CSS
  star: "M12 3.5l2.6 5.5 5.9.8-4.3 4.1 1 5.9-5.2-2.8-5.2 2.8 1-5.9L3.5 9.8l5.9-.8z",
  comment: "M4 5h16v11H10l-4 4v-4H4z",
  edit: "M4 20l1-5L16 4l4 4L9 19zM14 6l4 4",
  check: "M5 12.5l4.5 4.5L19 7.5",
  close: "M6 6l12 12M18 6L6 18",
  plus: "M12 5v14M5 12h14",
  back: "M14.5 6l-6 6 6 6",
  search: "M4 11a7 7 0 1 0 14 0 7 7 0 0 0-14 0M16 16l4.5 4.5",
  download: "M12 4v11M7.5 10.5L12 15l4.5-4.5M5 20h14",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  trace: "M4 6h9M8 12h12M12 18h6",
  tool: "M9 8l-4 4 4 4M15 8l4 4-4 4",
  outside: "M14 4h6v6M20 4l-9 9M18 14v6H4V6h6",
  eye: "M2 12c5-9 15-9 20 0-5 9-15 9-20 0M9 12a3 3 0 1 0 6 0 3 3 0 0 0-6 0",
  sun: "M8 12a4 4 0 1 0 8 0 4 4 0 0 0-8 0M12 2v2M12 20v2M2 12h2M20 12h2M5 5l1.4 1.4M17.6 17.6L19 19M5 19l1.4-1.4M17.6 6.4L19 5",
  moon: "M20 14.5A8.5 8.5 0 0 1 9.5 4 8.5 8.5 0 1 0 20 14.5",
};

const LOGO = new URL("../../icon.svg", import.meta.url).href;

export const Logo = ({ size }) => html`<img src=${LOGO} alt="" width=${size} height=${size} />`;

export const Icon = ({ name }) =>
  html`<svg class=${`icon icon-${name}`} viewBox="0 0 24 24" aria-hidden="true"><path d=${PATHS[name]} /></svg>`;

export const IconButton = ({ name, label, ...props }) => html`
  <button type="button" class="icon-button" aria-label=${label} title=${label} ...${props}>
    <${Icon} name=${name} />
  </button>
`;
