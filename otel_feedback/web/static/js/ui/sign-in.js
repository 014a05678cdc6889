import { credentials } from "../lib/api.js";
import { html } from "../lib/preact.js";
import { submitted } from "./dialog.js";
import { Logo } from "./icon.js";
import { Failure } from "./states.js";

export function SignIn({ refused, wasSignedIn }) {
  const submit = submitted(({ key }) => credentials.set(key.trim()));
  const message = wasSignedIn
    ? "The server no longer accepts your key, so you were signed out."
    : "The server does not know that key.";
  return html`
    <main class="sign-in">
      <form class="card stack" onSubmit=${submit}>
        <${Logo} size="36" />
        <h1>Sign in to otel-feedback</h1>
        <p class="muted">
          Use one of the keys in the server's configuration. This browser keeps it until you sign out.
        </p>
        <label>
          Key
          <input name="key" type="password" pattern=" *[!-~]+ *" autocomplete="current-password" required autofocus />
        </label>
        ${(refused || wasSignedIn) && html`<${Failure} error=${{ message }} />`}
        <button class="primary">Sign in</button>
      </form>
    </main>
  `;
}
