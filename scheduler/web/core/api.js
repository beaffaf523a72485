// Requests to the service, and the token that they carry.

const KEY = "skerry-token";
const PATIENCE_MS = 60_000;

/** What /v1/service said: version, project, read_only, local and flower_url. */
export const service = {};
/** Sends `refused` when the token stops working. */
export const session = new EventTarget();

export class Problem extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }

  /** Whether asking again later may help. */
  get passing() {
    return [0, 502, 503, 504].includes(this.status);
  }
}

// Where the browser forbids storage, the token lasts as long as the page.
let remembered = null;

export function token() {
  try {
    return localStorage.getItem(KEY);
  } catch {
    return remembered;
  }
}

export function keepToken(value) {
  try {
    if (value) localStorage.setItem(KEY, value);
    else localStorage.removeItem(KEY);
  } catch {
    remembered = value;
  }
}

/** Parameters without the empty ones. An array repeats its name. */
export function query(parameters) {
  const pairs = Object.entries(parameters).flatMap(([name, value]) =>
    [value].flat().map((one) => [name, one]),
  );
  return new URLSearchParams(pairs.filter(([, value]) => (value ?? "") !== "")).toString();
}

/** A route from its parts, each of which stays one segment. */
export const route = (...parts) => parts.map(encodeURIComponent).join("/");

async function request(method, path, parameters, signal, read) {
  signal?.throwIfAborted(); // A thumbnail may get its turn after the user has been signed out.
  const sent = token();
  if (!/^[!-~]+$/.test(sent ?? "")) throw refusal(sent);
  const search = query(parameters);
  let response;
  try {
    // The address is relative, so the page also works under a proxy's prefix.
    response = await fetch(`v1/${path}${search && "?"}${search}`, {
      method,
      headers: { Authorization: `Bearer ${sent}` },
      signal: AbortSignal.any([AbortSignal.timeout(PATIENCE_MS), ...(signal ? [signal] : [])]),
    });
    if (response.ok) {
      const content = await response[read]();
      signal?.throwIfAborted();
      return content;
    }
  } catch {
    signal?.throwIfAborted();
    throw new Problem(0, "The service does not answer.");
  }
  if (response.status === 401) throw refusal(sent);
  const problem = await response.json().catch(() => ({}));
  throw new Problem(response.status, problem.detail ?? `The service answered ${response.status}.`);
}

function refusal(sent) {
  if (sent && sent === token()) session.dispatchEvent(new Event("refused"));
  return new Problem(401, "The token is wrong or has been revoked.");
}

export const get = (path, parameters, signal) => request("GET", path, parameters, signal, "json");
export const getBlob = (path, parameters, signal) =>
  request("GET", path, parameters, signal, "blob");
export const post = (path) => request("POST", path, {}, null, "json");
