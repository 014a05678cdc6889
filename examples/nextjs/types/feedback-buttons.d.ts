// Types for <feedback-buttons>, in the DOM and in React 19's JSX. Put this file anywhere that TypeScript looks.

/** The vote as the server now has it. A null value means that it was retracted. */
export type FeedbackSavedEvent = CustomEvent<{ value: number | null; comment: string | null; reasons: string[] }>;

/** `status` is the HTTP status, or 0 if there was no answer. On 401, set a new `token`. */
export type FeedbackErrorEvent = CustomEvent<{ status: number; error: string }>;

export interface FeedbackButtonsElement extends HTMLElement {
  token: string | null;
  endpoint: string | null;
}

export interface FeedbackButtonsAttributes {
  token?: string | null;
  endpoint?: string | null;
  "no-comment"?: boolean;
  [label: `label-${string}`]: string | undefined;
  "onfeedback-saved"?: (event: FeedbackSavedEvent) => void;
  "onfeedback-error"?: (event: FeedbackErrorEvent) => void;
}

declare global {
  interface HTMLElementTagNameMap {
    "feedback-buttons": FeedbackButtonsElement;
  }

  interface GlobalEventHandlersEventMap {
    "feedback-saved": FeedbackSavedEvent;
    "feedback-error": FeedbackErrorEvent;
  }

  namespace React.JSX {
    interface IntrinsicElements {
      // @ts-ignore: React's types are missing where React is not used
      "feedback-buttons": FeedbackButtonsAttributes & DetailedHTMLProps<HTMLAttributes<FeedbackButtonsElement>, FeedbackButtonsElement>;
    }
  }
}
