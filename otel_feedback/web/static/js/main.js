import { Compare } from "./compare/compare.js";
import { Dashboard } from "./dashboard/dashboard.js";
import { Inbox } from "./inbox/inbox.js";
import { credentials, get } from "./lib/api.js";
import { useEvent } from "./lib/events.js";
import { LIVE, useLoad } from "./lib/load.js";
import { html, render, useEffect, useRef } from "./lib/preact.js";
import { useRoute } from "./lib/router.js";
import { Session } from "./lib/session.js";
import { useStored } from "./lib/storage.js";
import { Sample } from "./sample/sample.js";
import { TraceView } from "./trace/trace.js";
import { Header } from "./ui/header.js";
import { Notices } from "./ui/notices.js";
import { SignIn } from "./ui/sign-in.js";
import { Empty, Loaded } from "./ui/states.js";
import { Toasts } from "./ui/toasts.js";

const VIEWS = new Map([
  ["dashboard", { title: "Dashboard", View: Dashboard }],
  ["compare", { title: "Compare", View: Compare }],
  ["inbox", { title: "Inbox", View: Inbox }],
  ["sample", { title: "Sample", View: Sample }],
  ["trace", { title: "Trace", View: TraceView }],
]);
const NOT_FOUND = { title: "Not found", View: () => html`<${Empty} level="h1" title="There is no such page" />` };

function App() {
  const key = useStored(credentials);
  // It is read again and again, which shows when the server stops, or when the key loses a scope or is removed.
  const session = useLoad(key ?? "", (signal) => get("/review/session", [], signal), LIVE);
  useEvent("refused", session.reload);

  const { data, error, loading } = session;
  if (error?.status === 401 || (error?.status === 403 && key))
    return html`<${SignIn} refusal=${(key || data) && error} wasSignedIn=${!!data} onKey=${session.reload} />`;
  if (loading || !data) return html`<main><${Loaded} from=${{ ...session, data: undefined }} /></main>`;
  return html`<${SignedIn} key=${`${data.tenant} ${data.name}`} session=${data} trouble=${error} />`;
}

function SignedIn({ session, trouble }) {
  const memory = useRef({}).current;
  const route = useRoute();
  const { title, View } = VIEWS.get(route.view) ?? NOT_FOUND;
  useEffect(() => {
    document.title = `${title} · otel-feedback`;
  }, [title]);
  return html`
    <${Session.Provider} value=${{ ...session, memory }}>
      <${Header} route=${route} />
      <${Notices} trouble=${trouble} />
      <main key=${route.view} class=${`view-${title.toLowerCase()}`}>
        ${session.scopes.includes("read")
          ? html`<${View} params=${route.params} />`
          : html`
              <${Empty} level="h1" title="This key cannot read feedback">Sign in with a key that has the read scope.<//>
            `}
      </main>
      <${Toasts} />
    <//>
  `;
}

render(html`<${App} />`, document.getElementById("app"));
