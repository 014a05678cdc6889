// Calls to the server. The key is kept for the life of the tab, and sent only as a header.
const KEY = "otel-feedback.key";

export const credentials = {
  get: () => sessionStorage.getItem(KEY),
  set: (key) => sessionStorage.setItem(KEY, key),
  clear: () => sessionStorage.removeItem(KEY),
};

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function request(method, path, { query = [], body, signal } = {}) {
  const key = credentials.get();
  const headers = {
    ...(key && { authorization: `Bearer ${key}` }),
    ...(body && { "content-type": "application/json" }),
  };
  const url = `api/observability${path}?${new URLSearchParams(query)}`;
  const response = await fetch(url, { method, headers, signal, body: JSON.stringify(body) }).catch((error) => {
    throw signal?.aborted ? error : new ApiError("The server cannot be reached.", 0);
  });
  if (response.ok) return response;
  if (response.status === 401 && path !== "/review/session") dispatchEvent(new Event("signedout"));
  const { error, issues } = await response.json().catch(() => ({}));
  const causes = issues?.map(({ field, message }) => `${field}: ${message}`).join("; ");
  throw new ApiError(causes ?? error ?? `The server answered ${response.status}.`, response.status);
}

export const get = async (path, query, signal) => (await request("GET", path, { query, signal })).json();
export const send = async (method, path, body) => (await request(method, path, { body })).json();

export async function download(path, query, fileName) {
  const href = URL.createObjectURL(await (await request("GET", path, { query })).blob());
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export const setReviewStatus = (feedbackId, reviewStatus) =>
  send("PATCH", `/feedback/${encodeURIComponent(feedbackId)}/review-status`, { reviewStatus });

/** For `catch`: a 404 is an answer, not a failure. */
export function nullIfMissing(error) {
  if (error.status === 404) return null;
  throw error;
}
