import { forgetDrafts } from "../feedback/drafts.js";
import { credentials } from "../lib/api.js";
import { html, useRef } from "../lib/preact.js";
import { link } from "../lib/router.js";
import { useSession } from "../lib/session.js";
import { toggleTheme, useTheme } from "../lib/theme.js";
import { IconButton, Logo } from "./icon.js";
import { DiskLeft } from "./notices.js";

const PLACES = { dashboard: "Dashboard", compare: "Compare", inbox: "Inbox", sample: "Sample" };

function signOut() {
  forgetDrafts();
  credentials.set(null);
}

export function Header({ route }) {
  const { name, tenant, may } = useSession();
  const dark = useTheme() === "dark";
  // From a trace, a tab leads back to where the reader was. From anywhere else it starts afresh.
  const last = useRef({}).current;
  last[route.view] = route.params;
  const href = (view) => link(view, route.view === "trace" ? last[view] : {});
  return html`
    <header class="top">
      <span class="brand"><${Logo} size="22" /><span>otel-feedback</span></span>
      <nav aria-label="Views">
        ${Object.entries(PLACES).map(([view, text]) => html`
          <a href=${href(view)} aria-current=${view === route.view ? "page" : undefined}>${text}</a>
        `)}
      </nav>
      ${may("read") && html`<${DiskLeft} />`}
      ${name && html`<span class="who" title=${`Tenant ${tenant}`}>${name}</span>`}
      ${credentials.get() && html`<button type="button" class="quiet" onClick=${signOut}>Sign out</button>`}
      <${IconButton} name=${dark ? "sun" : "moon"} label=${dark ? "Light theme" : "Dark theme"}
        onClick=${toggleTheme} />
    </header>
  `;
}
