import { simulateReadableStream } from "ai";
import { MockLanguageModelV3 } from "ai/test";

/** Stands for a provider's model, so that the example needs no key. */
export const scriptedModel = () =>
  new MockLanguageModelV3({
    modelId: "scripted-1",
    async doStream({ prompt }) {
      const asked = prompt.findLast((message) => message.role === "user")?.content ?? [];
      const question = asked.map((part) => (part.type === "text" ? part.text : "")).join("");
      const words = `You asked: “${question}”. Have you tried turning it off and on again?`.split(/(?<= )/);
      const usage = {
        inputTokens: { total: 10 * prompt.length, noCache: undefined, cacheRead: undefined, cacheWrite: undefined },
        outputTokens: { total: words.length, text: undefined, reasoning: undefined },
      };
      return {
        stream: simulateReadableStream({
          chunkDelayInMs: 20,
          chunks: [
            { type: "text-start", id: "text" },
            ...words.map((delta) => ({ type: "text-delta" as const, id: "text", delta })),
            { type: "text-end", id: "text" },
            { type: "finish", finishReason: { unified: "stop", raw: undefined }, usage },
          ],
        }),
      };
    },
  });
