// Records one agent run and one rating with Mastra, and publishes both with its own exporter.
//   node publish.mjs ENDPOINT
import { MastraPlatformExporter, Observability } from "@mastra/observability";

const exporter = new MastraPlatformExporter({
  endpoint: process.argv[2],
  accessToken: "mastra-token",
  projectId: "my-project",
  resolveFromEnv: false,
});
const observability = new Observability({ configs: { default: { serviceName: "shop", exporters: [exporter] } } });
const instance = observability.getDefaultInstance();

const agent = instance.startSpan({
  type: "agent_run",
  name: "agent run: 'helper'",
  entityType: "agent",
  entityId: "helper",
  entityName: "Helper",
  input: "Where is my parcel?",
  tags: ["beta"],
  metadata: { userId: "user-7", organizationId: "acme", sessionId: "s-1", environment: "production", source: "cloud" },
});
const call = agent.createChildSpan({ type: "model_generation", name: "llm: 'model-1'", attributes: { model: "model-1" } });
call.end({ output: "On its way." });
agent.end({ output: "On its way." });

await observability.addFeedback({
  correlationContext: call.getCorrelationContext(),
  feedback: {
    feedbackType: "rating",
    value: 4,
    feedbackSource: "user",
    feedbackUserId: "author-1",
    comment: "Quick",
    sourceId: "form-2",
    metadata: { plan: "pro" },
  },
});
await instance.flush();
await observability.shutdown();
