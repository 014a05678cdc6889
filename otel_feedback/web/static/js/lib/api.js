// Calls to the server. The key is shared by this page's tabs until Sign out, and sent only as a header.
import { stored } from "./storage.js";

const TIMEOUT_MS = 30_000;
const GATEWAY_STATUSES = [502, 503, 504];

export const credentials = stored("key");

/** `status` is 0 when the server gave no answer. `issues` name the fields that it refused. */
export class ApiError extends Error {
  constructor(message, status = 0, issues = []) {
    super(message);
    Object.assign(this, { status, issues });
  }
}

const unreachable = () => new ApiError("The server cannot be reached.");

async function refusal(response) {
  const { error, issues } = await response.json().catch(() => ({}));
  if (!error && GATEWAY_STATUSES.includes(response.status)) return unreachable(); // a proxy answered in its place
  const causes = issues?.map(({ field, message }) => `${field}: ${message}`).join("; ");
  return new ApiError(causes ?? error ?? `The server answered ${response.status}.`, response.status, issues);
}

/** `read` takes the response's body, within the same time limit. */
async function request(method, path, { query = [], body, signal, timeoutMs = TIMEOUT_MS, read = (r) => r.json() }) {
  const key = credentials.get();
  const headers = {
    ...(key && { authorization: `Bearer ${key}` }),
    ...(body && { "content-type": "application/json" }),
  };
  const url = `api/observability${path}?${new URLSearchParams(query)}`;
  const limits = AbortSignal.any([signal, timeoutMs && AbortSignal.timeout(timeoutMs)].filter(Boolean));
  let response;
  try {
    response = await fetch(url, { method, headers, signal: limits, body: JSON.stringify(body) });
    if (response.ok) return await read(response);
  } catch {
    throw limits.aborted ? new ApiError("The server did not answer in time.") : unreachable();
  }
  if (response.status === 401 && path !== "/review/session") dispatchEvent(new Event("refused"));
  throw await refusal(response);
}

export const get = (path, query, signal) => request("GET", path, { query, signal });

/** A read whose question is too large for a query string. */
export const ask = (path, body, query, signal) => request("POST", path, { body, query, signal });

/** A write. Whatever comes of it, everything on the screen is then read again. */
export const send = (method, path, body) =>
  request(method, path, { body, timeoutMs: TIMEOUT_MS / 2 }).finally(() => dispatchEvent(new Event("written")));

export function getFile(path, query) {
  const read = async (response) =>
    new File([await response.blob()], response.headers.get("content-disposition").match(/filename="(.*)"/)[1]);
  return request("GET", path, { query, read, timeoutMs: null });
}

/** For `catch`: a 404 is an answer, not a failure. */
export function nullIfMissing(error) {
  if (error.status === 404) return null;
  throw error;
}
