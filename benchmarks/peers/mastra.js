// Mastra on a file-backed DuckDB store, called in process. It takes one command a line, and times only Mastra's calls.
import { createInterface } from "node:readline";
import { Mastra } from "@mastra/core/mastra";
import { DuckDBStore } from "@mastra/duckdb";
import { MastraStorageExporter, Observability } from "@mastra/observability";

const storage = new DuckDBStore({ path: process.argv[2] });
const connections = Number(process.argv[3]);
const observability = new Observability({
  configs: { default: { serviceName: "assistant", exporters: [new MastraStorageExporter()] } },
});
new Mastra({ storage, observability, logger: false });
await storage.init();
const store = storage.observability;

const DATES = new Set(["timestamp", "start", "end", "startedAt", "endedAt"]);
const revive = (key, value) => (DATES.has(key) && typeof value === "number" ? new Date(value) : value);
const READS = {
  list: "listFeedback",
  trace: "getTrace",
  aggregate: "getFeedbackAggregate",
  breakdown: "getFeedbackBreakdown",
  timeseries: "getFeedbackTimeSeries",
  percentiles: "getFeedbackPercentiles",
};

async function timed(work) {
  const start = performance.now();
  const result = await work();
  return [(performance.now() - start) / 1000, result ?? null];
}

async function inTurn(items, work) {
  const results = [];
  for (const item of items) results.push(await timed(() => work(item)));
  return results;
}

async function inFlight(items, work) {
  const queue = items.values();
  await Promise.all(Array.from({ length: connections }, async () => { for (const item of queue) await work(item); }));
}

const commands = {
  feedback: (batches) => timed(() => inFlight(batches, (feedbacks) => store.batchCreateFeedback({ feedbacks }))),
  spans: (batches) => timed(() => inFlight(batches, (records) => store.batchCreateSpans({ records }))),
  rehydrate: (batches) =>
    timed(async () => {
      await inFlight(batches.flat(), ({ traceId, ...feedback }) => observability.addFeedback({ traceId, feedback }));
      await observability.flush();
    }),
  create: (records) => inTurn(records, (feedback) => store.createFeedback({ feedback })),
  ask: (queries) => inTurn(queries, ([route, body]) => store[READS[route]](body)),
};

console.log('"ready"');
for await (const line of createInterface({ input: process.stdin })) {
  const [name, argument] = JSON.parse(line, revive);
  console.log(JSON.stringify(await commands[name](argument)));
}
await observability.shutdown();
await storage.close();
