// Filters have the same names in the address as in the API; the page's own parameters are set apart here.
import { ALL_OF, LIST_FILTERS } from "../../generated/filters.js";
import { formatDuration } from "./format.js";

const PAGE_PARAMS = new Set(["range", "from", "to", "status", "by", "item"]);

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

/** What is known of an answer without a vote. */
export const ANSWER_FILTERS = ["entityName", "model", "entityVersionId", "environment"];

export const NUMBER_FACTS = {
  durationMs: "Duration",
  inputTokens: "Input tokens",
  outputTokens: "Output tokens",
  cost: "Cost",
};
export const LIST_FACTS = { tools: "Tool", failedTools: "Failed tool", documents: "Document" };

/** The filters that take one of a few values, each with its wording. */
export const CHOICES = {
  negative: { true: "yes", false: "no" },
  evaluator: { false: "people", true: "evaluators", any: "people and evaluators" },
};

/** The filters that take a number. */
export const BOUNDS = Object.fromEntries(
  Object.entries({ value: "Value", ...NUMBER_FACTS }).flatMap(([field, text]) => [
    [`${field}.min`, `${text} from`],
    [`${field}.max`, `${text} up to`],
  ]),
);

/** The filters that the page offers. Any other of the server's can come in the address. */
export const FILTER_NAMES = {
  ...DIMENSIONS,
  feedbackType: "Type",
  feedbackSource: "Source",
  evaluator: "From",
  feedbackUserId: "Author",
  reviewedBy: "Reviewed by",
  userId: "User",
  threadId: "Thread",
  sessionId: "Session",
  traceId: "Trace",
  serviceName: "Service",
  label: "Label",
  negative: "Negative",
  ...LIST_FACTS,
  ...BOUNDS,
};
const OTHER_NAMES = { theme: "Theme", disagreement: "Disagreement", comment: "Comment has", feedbackId: "Record" };

const nameOf = (filter) => FILTER_NAMES[filter] ?? OTHER_NAMES[filter] ?? filter;
const flagOf = (filter) => `${filter}Exclusive`;

export const filtersOf = (params) => [...params].filter(([name]) => !PAGE_PARAMS.has(name));

const timestampFilter = ({ start, end }) => ({ start, end, endExclusive: true });

/** For the page's own routes. The others take `forPublicRoutes` of it. */
export function apiQuery(params, period) {
  // As a JSON list, a tag that itself looks like one is still read as text.
  const query = filtersOf(params).map(([name, value]) => [
    name,
    LIST_FILTERS.includes(name) ? JSON.stringify([value]) : value,
  ]);
  if (period) query.push(["timestamp", JSON.stringify(timestampFilter(period))]);
  return query;
}

/** The API takes in evaluators unless told otherwise, so it has no `evaluator=any`. */
export const forPublicRoutes = (query) => query.filter(([name, value]) => name !== "evaluator" || value !== "any");

/** `params` with one more filter. Null selects the records on which the field is not set. */
export function narrowed(params, name, value) {
  const next = new URLSearchParams(params);
  if (value === null) next.append("unset", name);
  else if (!ALL_OF.includes(name)) next.set(name, value);
  else if (!next.has(name, value)) next.append(name, value);
  next.delete(flagOf(name));
  next.delete("item");
  return next;
}

export function without(params, name, value) {
  const next = new URLSearchParams(params);
  next.delete(name, value);
  next.delete(flagOf(name));
  next.delete("item");
  return next;
}

/** Each filter in the address as `{name, value, title, text}`. A bound's flag is worded with the bound. */
export function describeFilters(params) {
  const filters = filtersOf(params);
  const flags = filters.map(([name]) => flagOf(name));
  return filters
    .filter(([name]) => !flags.includes(name))
    .map(([name, value]) => {
      if (name === "unset") return { name, value, title: nameOf(value), text: "not set" };
      const title = params.get(flagOf(name)) === "true" ? nameOf(name).replace("up to", "below") : nameOf(name);
      return { name, value, title, text: wording(name, value) };
    });
}

function wording(name, value) {
  if (name.startsWith("durationMs.") && value && Number.isFinite(+value)) return formatDuration(+value);
  if (name === "disagreement") return ratersOf(value) ?? value;
  return CHOICES[name]?.[value] ?? (value || "none");
}

function ratersOf(json) {
  try {
    const { a, b } = JSON.parse(json);
    return [a, b].map((rater) => Object.values(rater).filter(Boolean).join(" by ")).join(" and ");
  } catch {
    return null; // the server says what is wrong with it
  }
}

const PLAIN_WORDS = [
  [/^Expected `(float|int)\b.*[<>]=/, "is out of range"],
  [/^Expected `(float|int)\b/, "needs a number"],
  [/^Expected `bool/, "needs true or false"],
  [/^unknown|unknown field/, "does not exist"],
  [/takes one value/, "is given twice"],
  [/^(Expected|Invalid|Object) /, "does not take that value"],
];

/** A failure in a sentence. The server words a refused filter for programmers. */
export function explain({ message, issues: [issue] = [] }) {
  const words = issue && PLAIN_WORDS.find(([pattern]) => pattern.test(issue.message))?.[1];
  return words ? `The filter “${nameOf(issue.field)}” ${words}. Remove it, and add it again.` : message;
}
