import { credentials } from "../lib/api.js";
import { html } from "../lib/preact.js";
import { submitted } from "./dialog.js";
import { Logo } from "./icon.js";
import { Failure } from "./states.js";

function reason({ status, message }, wasSignedIn) {
  if (status !== 401) return message;
  return wasSignedIn
    ? "The server no longer accepts your key, so you were signed out."
    : "The server does not know that key.";
}

export function SignIn({ refusal, wasSignedIn, onKey }) {
  const submit = submitted(({ key }) => (key.trim() === credentials.get() ? onKey() : credentials.set(key.trim())));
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
        ${refusal && html`<${Failure} error=${{ message: reason(refusal, wasSignedIn) }} />`}
        <button class="primary">Sign in</button>
      </form>
    </main>
  `;
}
