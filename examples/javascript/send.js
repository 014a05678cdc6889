// npm install && node send.js
// It sends to OTEL_EXPORTER_OTLP_ENDPOINT, by default http://localhost:4318.
import { diag, DiagConsoleLogger, DiagLogLevel } from "@opentelemetry/api";
import { OTLPLogExporter } from "@opentelemetry/exporter-logs-otlp-http";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { BatchLogRecordProcessor, LoggerProvider } from "@opentelemetry/sdk-logs";
import { retract, vote } from "./feedback.js";

diag.setLogger(new DiagConsoleLogger(), DiagLogLevel.WARN); // the only place where this SDK tells of a refusal

const provider = new LoggerProvider({
  resource: resourceFromAttributes({ "service.name": "example-node" }),
  processors: [new BatchLogRecordProcessor({ exporter: new OTLPLogExporter() })],
});
const logger = provider.getLogger("feedback");

const ann = { feedbackType: "thumbs", author: "ann", messageId: "msg-41" };
vote(logger, ann, 1);
const id = vote(logger, ann, -1, "The link is broken."); // replaces the first

const bob = { ...ann, author: "bob" };
vote(logger, bob, 1);
retract(logger, bob);

await provider.shutdown();
console.log(id);
