import { createHash } from "node:crypto";
import { SignJWT } from "jose";

export const feedbackUrl = () => process.env.FEEDBACK_URL ?? "http://127.0.0.1:4318";

/** A token with which a browser can cast this author's vote on this answer, and do nothing else. */
export function feedbackToken(author: string, answer: { messageId: string; traceId?: string }) {
  const key = process.env.FEEDBACK_SIGNING_KEY?.trim();
  if (!key) throw new Error("set FEEDBACK_SIGNING_KEY to the key that otel-feedback has");
  return new SignJWT({ type: "thumbs", values: [-1, 1], reasons: ["Wrong", "Not what I asked"], ...answer })
    .setProtectedHeader({ alg: "HS256", kid: createHash("sha256").update(key).digest("hex").slice(0, 16) })
    .setAudience("otel-feedback")
    .setSubject(author)
    .setExpirationTime("1d")
    .sign(new TextEncoder().encode(key));
}
