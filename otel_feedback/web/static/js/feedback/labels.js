// The values of the declared text types, such as a cause of failure, applied with a click or a number key.
import { useKeys } from "../lib/keys.js";
import { html, useState } from "../lib/preact.js";
import { typedName, useSession } from "../lib/session.js";
import { stored, useStored } from "../lib/storage.js";
import { Dialog, submitted } from "../ui/dialog.js";
import { Tabs } from "../ui/tabs.js";
import { toastFailure } from "../ui/toasts.js";
import { addRemark, Author } from "./composer.js";

const DIGITS = [..."1234567890"];
const chosenType = stored("label-type");
const lastSent = new Map(); // by answer and type

/** A label waits for the one that it replaces, which could otherwise arrive last and stand. */
function sendLabel(target, feedbackType, value) {
  const key = JSON.stringify([target, feedbackType]);
  const send = () => addRemark(target, { feedbackType, value }).catch(toastFailure);
  lastSent.set(key, Promise.resolve(lastSent.get(key)).then(send));
}

/** `records` are those on the target, and show which value this reviewer has applied. */
export function Labels({ target, records }) {
  const { name, labels } = useSession();
  const [awaitingName, setAwaitingName] = useState(null);
  const [types, chosen] = [Object.keys(labels), useStored(chosenType)];
  const type = types.includes(chosen) ? chosen : types[0];
  const values = labels[type] ?? [];
  const author = name ?? typedName.get()?.trim();

  function apply(value) {
    setAwaitingName(null);
    sendLabel(target, type, value);
  }
  const pick = author ? apply : setAwaitingName;
  useKeys({
    ...Object.fromEntries(values.slice(0, DIGITS.length).map((value, at) => [DIGITS[at], () => pick(value)])),
    l: type && (() => chosenType.set(types[(types.indexOf(type) + 1) % types.length])),
  });

  if (!type) return null;
  const own = records.find((one) => one.byReviewer && one.feedbackType === type && one.feedbackUserId === author);
  const hint = (digit) => digit && html`<kbd aria-hidden="true">${digit}</kbd>`;
  const option = (value, at) => [value, html`${hint(DIGITS[at])}${value}`];
  return html`
    <div class="labelling">
      ${types.length > 1
        ? html`
            <${Tabs} look="segments" label="Type of label" options=${types.map((one) => [one, one])} value=${type}
              onChange=${chosenType.set} />
          `
        : html`<span class="muted">${type}</span>`}
      <${Tabs} look="choices" label=${type} options=${values.map(option)} value=${own?.value} onChange=${pick} />
    </div>
    ${awaitingName !== null && html`
      <${Dialog} title="Who is reviewing?" onClose=${() => setAwaitingName(null)}>
        <form class="actions" onSubmit=${submitted(() => apply(awaitingName))}>
          <${Author} /><button class="primary">Apply ${awaitingName}</button>
        </form>
      <//>
    `}
  `;
}
