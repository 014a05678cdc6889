// Mastra's own client, unchanged, against a server that holds one trace and no feedback.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as pause } from "node:timers/promises";
import { MastraClient } from "@mastra/client-js";

const { SERVER_URL: baseUrl, SERVER_KEY: key, TRACE_ID: traceId } = process.env;
const client = new MastraClient({ baseUrl, headers: { Authorization: `Bearer ${key}` } });
const day = { start: new Date("2026-03-02T00:00:00Z"), end: new Date("2026-03-03T00:00:00Z") };
const ids = ({ feedback }) => feedback.map((record) => record.feedbackId);
const list = async (filters) => ids(await client.listFeedback({ filters })).sort();
const rating = { feedbackType: "rating" };

test("creates feedback, which is rehydrated from its trace", async () => {
  for (const feedback of [
    { feedbackId: "a/1 %", ...rating, value: 4, traceId, timestamp: new Date("2026-03-02T10:00:00Z"), tags: ["x y", "z"] },
    { feedbackId: "b", ...rating, value: 2, feedbackSource: "qa", timestamp: new Date("2026-03-02T11:00:00Z") },
    { feedbackId: "c", ...rating, value: 1, organizationId: "o", timestamp: new Date("2026-03-01T10:00:00Z") },
    { feedbackId: "d", feedbackType: "comment", value: "5" },
  ]) {
    assert.equal((await client.createFeedback({ feedback })).success, true);
  }
  const [record] = (await client.listFeedback({ filters: { traceId } })).feedback;
  assert.deepEqual([record.entityName, record.timestamp, record.comment], ["helper", "2026-03-02T10:00:00.000Z", null]);
});

test("lists with filters, pages and order", async () => {
  assert.deepEqual(await list({ feedbackType: ["comment", "thumbs"] }), ["d"]);
  assert.deepEqual(await list({ tags: ["x y", "z"], environment: undefined }), ["a/1 %"]);
  assert.deepEqual(await list({ timestamp: day }), ["a/1 %", "b"]);
  assert.deepEqual(await list({ value: { max: 2 } }), ["b", "c"]);
  const page = await client.listFeedback({
    pagination: { page: 1, perPage: 2 },
    orderBy: { field: "timestamp", direction: "ASC" },
  });
  assert.deepEqual([ids(page), page.pagination], [["b", "d"], { total: 4, page: 1, perPage: 2, hasMore: false }]);
});

test("reviews, and sees the change in delta mode", { timeout: 30_000 }, async () => {
  let { deltaCursor: after } = await client.listFeedback({ mode: "delta" });
  const reviewed = await client.updateFeedbackReviewStatus({ feedbackId: "a/1 %", reviewStatus: "reviewed" });
  assert.equal(reviewed.reviewStatus, "reviewed");
  for (;;) {
    const batch = await client.listFeedback({ mode: "delta", after, limit: 5, filters: { reviewStatus: "reviewed" } });
    if (batch.feedback.length) return assert.deepEqual(batch.feedback, [reviewed]);
    after = batch.deltaCursor;
    await pause(20);
  }
});

test("gets all four analytics", async () => {
  const mean = { ...rating, aggregation: "avg" };
  const compared = await client.getFeedbackAggregate({ ...mean, comparePeriod: "previous_day", filters: { timestamp: day } });
  assert.deepEqual([compared.value, compared.previousValue, compared.changePercent], [3, 1, 200]);
  const { groups } = await client.getFeedbackBreakdown({ ...mean, groupBy: ["entityName"] });
  assert.deepEqual(groups.map((g) => [g.dimensions.entityName, g.value]), [["helper", 4], [null, 1.5]]);
  const [{ name, points }] = (await client.getFeedbackTimeSeries({ ...mean, interval: "1d" })).series;
  assert.deepEqual([name, points[1].timestamp, points.map((p) => p.value)], ["rating", day.start.toISOString(), [1, 3]]);
  const { series } = await client.getFeedbackPercentiles({ ...rating, interval: "1d", percentiles: [0.25] });
  assert.deepEqual(series[0].points.map((point) => point.value), [1, 2.5]);
});

test("reads traces, discovery and capabilities", async () => {
  assert.equal((await client.getTrace(traceId)).spans.length, 2);
  assert.deepEqual(await client.getEntityTypes(), { entityTypes: ["agent"] });
  assert.deepEqual(await client.getEntityNames({ entityType: "agent" }), { names: ["helper"] });
  assert.deepEqual(await client.getServiceNames(), { serviceNames: ["shop"] });
  assert.deepEqual(await client.getEnvironments(), { environments: [] });
  assert.deepEqual(await client.getTags(), { tags: ["x y", "z"] });
  assert.equal((await client.getObservabilityCapabilities()).capabilities.feedback, true);
});

test("throws the status of a mistake", async () => {
  await assert.rejects(client.updateFeedbackReviewStatus({ feedbackId: "no", reviewStatus: "reviewed" }), { status: 404 });
  await assert.rejects(list({ colour: "red" }), (error) => error.body.issues[0].field === "colour");
  await assert.rejects(new MastraClient({ baseUrl }).listFeedback(), { status: 401 });
});

test("deletes feedback and traces", async () => {
  assert.deepEqual(await client.deleteFeedback({ feedbackIds: ["b", "c"], organizationId: "o" }), { success: true });
  assert.deepEqual(await client.deleteTraces({ traceIds: [traceId] }), { success: true });
  assert.deepEqual(await list(), ["b", "d"]);
  await assert.rejects(client.getTrace(traceId), { status: 404 });
});
