// What can be told from one item of the inbox.
export const recordsOf = (item) => item.exchanges.flatMap((exchange) => exchange.feedback);
export const openRecords = (item) => recordsOf(item).filter((record) => record.reviewStatus !== "reviewed");
export const isReviewed = (item) => !openRecords(item).length;

/** What reviewers added was never waiting for a review, so reopening leaves it alone. */
export const reopenable = (item) => recordsOf(item).filter((record) => !record.byReviewer);

/** A record as the reader saw it: one that its author changes has another stamp. */
export const stampOf = ({ feedbackId, revision }) => `${revision} ${feedbackId}`;

/** The ids of the answer that a label or a correction goes on. Null if the feedback names none, or several. */
export function targetOf(item) {
  const { traceId, exchanges } = item;
  const { messageId, threadId, sessionId, linkStatus } = recordsOf(item)[0];
  const spanId = exchanges[0].answerSpanId;
  if (traceId) return { traceId, spanId, messageId };
  return messageId && linkStatus !== "ambiguous" ? { spanId, messageId, threadId, sessionId } : null;
}
