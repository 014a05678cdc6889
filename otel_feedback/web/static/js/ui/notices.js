// What every view must tell its reader about the server.
import { html } from "../lib/preact.js";

export function Notices({ trouble }) {
  return html`
    <section class="notices" aria-label="Notices">
      ${trouble && html`
        <p class="notice bad" role="alert">
          ${trouble.message} What you see may be out of date. The page keeps trying, and keeps what you have typed.
        </p>
      `}
    </section>
  `;
}
