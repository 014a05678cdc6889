// Next.js calls this once, as its server starts.
export async function register() {
  if (process.env.NEXT_RUNTIME !== "nodejs") return;
  const { NodeSDK } = await import("@opentelemetry/sdk-node");
  const { OTLPTraceExporter } = await import("@opentelemetry/exporter-trace-otlp-http");
  const { feedbackUrl } = await import("./lib/feedback");

  new NodeSDK({
    serviceName: "example-nextjs",
    traceExporter: new OTLPTraceExporter({ url: `${feedbackUrl()}/v1/traces` }),
    // Left out, these two would be sent to OpenTelemetry's default endpoint.
    metricReaders: [],
    logRecordProcessors: [],
  }).start();
}
