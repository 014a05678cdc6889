import { trace } from "@opentelemetry/api";
import { convertToModelMessages, generateId, streamText, type UIMessage } from "ai";
import { cookies } from "next/headers";
import { feedbackToken } from "../../../lib/feedback";
import { scriptedModel } from "../../../lib/model";

export type ChatMessage = UIMessage<{ feedbackToken: string }>;

/** Stands for the app's own sign-in. */
async function currentUser() {
  const jar = await cookies();
  const user = jar.get("example_user")?.value ?? `user-${generateId()}`;
  jar.set("example_user", user, { httpOnly: true });
  return user;
}

export async function POST(request: Request) {
  const { id: threadId, messages }: { id: string; messages: ChatMessage[] } = await request.json();
  const userId = await currentUser();

  const messageId = generateId();
  const traceId = trace.getActiveSpan()?.spanContext().traceId; // Next.js starts a trace for each request
  const token = await feedbackToken(userId, { messageId, traceId });

  const result = streamText({
    model: scriptedModel(),
    messages: await convertToModelMessages(messages),
    experimental_telemetry: { isEnabled: true, functionId: "help-desk", metadata: { userId, threadId } },
  });
  return result.toUIMessageStreamResponse({
    originalMessages: messages,
    generateMessageId: () => messageId,
    messageMetadata: ({ part }) => (part.type === "start" ? { feedbackToken: token } : undefined),
  });
}
