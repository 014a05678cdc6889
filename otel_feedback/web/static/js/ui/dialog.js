import { html, useId, useLayoutEffect, useRef } from "../lib/preact.js";
import { IconButton } from "./icon.js";

/** A modal that is open for as long as it is rendered. */
export function Dialog({ title, onClose, children }) {
  const [dialog, id] = [useRef(), useId()];
  useLayoutEffect(() => {
    const element = dialog.current;
    element.showModal();
    return () => element.close(); // hands the focus back to where it was
  }, []);
  return html`
    <dialog ref=${dialog} aria-labelledby=${id} onCancel=${onClose}>
      <h2 id=${id}>${title}</h2>
      ${children}
      <${IconButton} name="close" label="Close" onClick=${onClose} />
    </dialog>
  `;
}

/** A form's `onSubmit`, given its fields by name. */
export const submitted = (handle) => (event) => {
  event.preventDefault();
  handle(Object.fromEntries(new FormData(event.currentTarget)));
};
