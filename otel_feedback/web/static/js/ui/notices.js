// What every view must tell its reader about the server.
import { formatNumber, plural } from "../lib/format.js";
import { useGet } from "../lib/load.js";
import { html } from "../lib/preact.js";
import { useSession } from "../lib/session.js";

const NOW_AND_THEN = { everyMs: 30_000 };
const FEW_DAYS = 14;
const GB = 1e9;

const Notice = ({ tone, children }) => html`<p class=${`notice ${tone}`} role="alert"><span>${children}</span></p>`;

/** `trouble` is the failure of the last call that asked who is signed in. */
export function Notices({ trouble }) {
  return html`
    <section class="notices" aria-label="Notices">
      ${trouble && html`
        <${Notice} tone="bad outage">
          ${trouble.message} What you see may be out of date. The page keeps trying, and keeps what you have typed.
        <//>
      `}
      ${useSession().may("read") && html`<${DiskNotice} /><${HeldNotice} />`}
    </section>
  `;
}

const useStorage = () => useGet("/storage", [], NOW_AND_THEN).data ?? {};
const formatDays = (days) => (days < 1 ? "less than a day" : `about ${plural(Math.round(days), "day")}`);

function DiskNotice() {
  const { refusingSpans, daysLeft } = useStorage();
  const remedy = "Free some space, or keep traces for a shorter time.";
  if (refusingSpans)
    return html`
      <${Notice} tone="bad">
        The disk is nearly full, so the server is refusing spans, and new feedback will lack its conversation. ${remedy}
      <//>
    `;
  return (
    (daysLeft ?? Infinity) < FEW_DAYS &&
    html`<${Notice} tone="warn">The disk has room for ${formatDays(daysLeft)} of traces. ${remedy}<//>`
  );
}

/** For the header, whether or not it is cause for a notice. */
export function DiskLeft() {
  const { daysLeft, freeBytes } = useStorage();
  if (daysLeft == null) return null;
  const title = `${formatNumber(freeBytes / GB)} GB free. At the recent rate, spans are refused after that time.`;
  return html`<span class="muted small wide-only" title=${title}>Disk: ${formatDays(daysLeft)} left</span>`;
}

function HeldNotice() {
  const exporters = useGet("/exporters", [], NOW_AND_THEN).data?.exporters ?? [];
  return (
    exporters.some(({ state }) => state === "held") &&
    html`
      <${Notice} tone="warn">
        Exporters are held, since this store was restored from a backup. Repeat the deletions and erasures made since,
        then run <code>otel-feedback exporters --resume</code>.
      <//>
    `
  );
}
