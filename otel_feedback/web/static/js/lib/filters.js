// Filters have the same names in the address as in the API; the page's own parameters are set apart here.
const PAGE_PARAMS = new Set(["range", "from", "to", "status", "by", "item"]);
const LISTS = new Set(["feedbackType", "tags", "label", "unset", "metadataKey"]);

/** What feedback can be grouped and filtered by, besides a metadata key. */
export const DIMENSIONS = {
  entityName: "Agent",
  model: "Model",
  entityVersionId: "Version",
  environment: "Environment",
  organizationId: "Organization",
  experimentId: "Experiment",
  tags: "Tag",
};

export const FILTER_NAMES = {
  ...DIMENSIONS,
  feedbackType: "Type",
  feedbackSource: "Source",
  feedbackUserId: "Author",
  userId: "User",
  threadId: "Thread",
  traceId: "Trace",
  serviceName: "Service",
  label: "Label",
  "value.min": "Value from",
  "value.max": "Value up to",
};

export const filtersOf = (params) => [...params].filter(([name]) => !PAGE_PARAMS.has(name));

export function apiQuery(params, period) {
  // As a JSON list, a tag that itself looks like one is still read as text.
  const query = filtersOf(params).map(([name, value]) => [name, LISTS.has(name) ? JSON.stringify([value]) : value]);
  if (period) query.push(["timestamp", JSON.stringify({ start: period.start, end: period.end, endExclusive: true })]);
  return query;
}

/** `params` with one more filter. Null selects the records on which the field is not set. */
export function narrowed(params, name, value) {
  const next = new URLSearchParams(params);
  if (value === null) next.append("unset", name);
  else if (name !== "tags") next.set(name, value);
  else if (!next.has(name, value)) next.append(name, value);
  next.delete("item");
  return next;
}
