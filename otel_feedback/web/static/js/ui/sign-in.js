import { credentials } from "../lib/api.js";
import { html } from "../lib/preact.js";
import { submitted } from "./dialog.js";
import { Logo } from "./icon.js";
import { Failure } from "./states.js";

export function SignIn({ refused, onKey }) {
  const submit = submitted(({ key }) => {
    credentials.set(key.trim());
    onKey();
  });
  return html`
    <main class="sign-in">
      <form class="card stack" onSubmit=${submit}>
        <${Logo} size="36" />
        <h1>Sign in to otel-feedback</h1>
        <p class="muted">
          Use one of the keys in the server's configuration. It is kept only until you close this tab.
        </p>
        <label>
          Key
          <input name="key" type="password" pattern=" *[!-~]+ *" autocomplete="current-password" required autofocus />
        </label>
        ${refused && html`<${Failure} error=${{ message: "The server does not know that key." }} />`}
        <button class="primary">Sign in</button>
      </form>
    </main>
  `;
}
