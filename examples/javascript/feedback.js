// Votes from Node with the stock OpenTelemetry logs API. `logger` comes from any LoggerProvider.
import { createHash } from "node:crypto";
import { ROOT_CONTEXT } from "@opentelemetry/api";

const NAMESPACE = Buffer.from("6f74656c2d665565a46261636b766f74", "hex");
const HEX_TRACE_ID = /^((0x)?[0-9a-f]{32}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})$/i;
const HEX_SPAN_ID = /^(0x)?[0-9a-f]{16}$/i;

const normal = (id, hex) => (hex.test(id) ? id.toLowerCase().replace(/^0x|-/g, "") : id);

/** The id that all of one author's votes of one type on one answer share: a UUIDv5. */
export function voteId({ feedbackType, author, messageId, traceId, spanId, threadId }) {
  if (!author || !(messageId || traceId)) throw new Error("a vote needs an author, and a messageId or traceId");
  const mayRepeat = messageId && ([...messageId].length < 16 || /^\D*\d{1,6}$/.test(messageId));
  const thread = threadId && mayRepeat ? ["thread", threadId] : [];
  const conversation = traceId ? ["trace", normal(traceId, HEX_TRACE_ID)] : thread;
  const anchor = messageId
    ? ["message", messageId, ...conversation]
    : [...conversation, ...(spanId ? [normal(spanId, HEX_SPAN_ID)] : [])];
  const name = JSON.stringify([feedbackType, author, ...anchor].map(String));
  const bytes = createHash("sha1").update(NAMESPACE).update(name).digest();
  bytes[6] = (bytes[6] & 0x0f) | 0x50;
  bytes[8] = (bytes[8] & 0x3f) | 0x80;
  return bytes.toString("hex", 0, 16).replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

let lastVersion = 0n;

function emit(logger, eventName, attributes) {
  // The clock has only milliseconds, and two writes within one must still keep their order.
  const now = BigInt(Date.now()) * 1_000_000n;
  lastVersion = now > lastVersion ? now : lastVersion + 1n;
  const given = Object.entries(attributes).filter(([, value]) => value != null);
  logger.emit({
    eventName,
    context: ROOT_CONTEXT, // or the record would be linked to whichever span is active
    attributes: { ...Object.fromEntries(given), "feedback.version": String(lastVersion) },
  });
  return attributes["feedback.id"];
}

export function vote(logger, target, value, comment) {
  return emit(logger, "gen_ai.evaluation.result", {
    "gen_ai.evaluation.name": target.feedbackType,
    "gen_ai.evaluation.score.value": value,
    "gen_ai.evaluation.explanation": comment,
    "feedback.id": voteId(target),
    "feedback.action": "replace",
    "feedback.source": "user",
    "feedback.author.id": target.author,
    "feedback.message.id": target.messageId,
    "feedback.trace_id": target.traceId,
    "feedback.span_id": target.spanId,
    "gen_ai.conversation.id": target.threadId,
  });
}

export function retract(logger, target) {
  return emit(logger, "feedback.deleted", { "feedback.id": voteId(target), "feedback.trace_id": target.traceId });
}
