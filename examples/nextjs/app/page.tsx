import Script from "next/script";
import { feedbackUrl } from "../lib/feedback";
import { Chat } from "./chat";

export const dynamic = "force-dynamic"; // so that FEEDBACK_URL is read when the app runs, not when it is built

export default function Page() {
  return (
    <>
      <Script src={`${feedbackUrl()}/feedback-buttons.js`} />
      <Chat />
    </>
  );
}
