import { Dashboard } from "./dashboard/dashboard.js";
import { Inbox } from "./inbox/inbox.js";
import { credentials, get } from "./lib/api.js";
import { useLoad } from "./lib/load.js";
import { html, render, useEffect, useRef, useState } from "./lib/preact.js";
import { useRoute } from "./lib/router.js";
import { Session } from "./lib/session.js";
import { TraceView } from "./trace/trace.js";
import { Header } from "./ui/header.js";
import { SignIn } from "./ui/sign-in.js";
import { Empty, Loaded } from "./ui/states.js";
import { Toasts } from "./ui/toasts.js";

const VIEWS = new Map([
  ["dashboard", { title: "Dashboard", View: Dashboard }],
  ["inbox", { title: "Inbox", View: Inbox }],
  ["trace", { title: "Trace", View: TraceView }],
]);
const NOT_FOUND = { title: "Not found", View: () => html`<${Empty} level="h1" title="There is no such page" />` };

function App() {
  const [signIns, setSignIns] = useState(0);
  const session = useLoad(signIns, (signal) => get("/review/session", [], signal));
  const recheck = () => setSignIns((n) => n + 1);
  const signOut = () => (credentials.clear(), recheck());
  useEffect(() => addEventListener("signedout", signOut), []);

  if (session.error?.status === 401) return html`<${SignIn} refused=${!!credentials.get()} onKey=${recheck} />`;
  if (session.loading || !session.data) return html`<main><${Loaded} from=${{ ...session, data: undefined }} /></main>`;
  return html`<${SignedIn} session=${{ ...session.data, signOut }} />`;
}

function SignedIn({ session }) {
  const memory = useRef({}).current;
  return html`<${Session.Provider} value=${{ ...session, memory }}><${Page} scopes=${session.scopes} /><//>`;
}

function Page({ scopes }) {
  const route = useRoute();
  const { title, View } = VIEWS.get(route.view) ?? NOT_FOUND;
  useEffect(() => {
    document.title = `${title} · otel-feedback`;
  }, [title]);
  return html`
    <${Header} route=${route} />
    <main key=${route.view} class=${`view-${title.toLowerCase()}`}>
      ${scopes.includes("read")
        ? html`<${View} params=${route.params} />`
        : html`
            <${Empty} level="h1" title="This key cannot read feedback">Sign in with a key that has the read scope.<//>
          `}
    </main>
    <${Toasts} />
  `;
}

render(html`<${App} />`, document.getElementById("app"));
