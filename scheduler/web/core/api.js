// Requests to the service, and the token that they carry.

import { report } from "./notices.js";

const KEY = "skerry-token";
const [SLOW_MS, BRISK_MS, PATIENT_MS] = [4000, 8000, 120_000];

/** What /v1/service said: version, project, role, read_only, local and more. */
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
    return this.status === 0 || this.status >= 500;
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

// A question that has been answered quickly is soon asked again if it hangs. Others may be hard.
const patience = new Map();

const isFile = (body) => body instanceof Blob || body instanceof FormData;

function encoded(body, headers) {
  if (!body || isFile(body)) return { body, headers };
  return {
    body: JSON.stringify(body),
    headers: { ...headers, "Content-Type": "application/json" },
  };
}

async function request(method, path, { parameters = {}, body, signal, read, patient, other }) {
  signal?.throwIfAborted(); // A thumbnail may get its turn after the user has been signed out.
  const secret = other ?? token();
  const refuse = () => refusal(other ? null : secret);
  if (!/^[!-~]+$/.test(secret ?? "")) throw refuse();
  const search = query(parameters);
  // The address is relative, so the page also works under a proxy's prefix.
  const address = `v1/${path}${search && "?"}${search}`;
  const [asked, began, who] = [`${method} ${address}`, Date.now(), {}];
  const limit = patience.get(asked) ?? PATIENT_MS;
  const isWatched = read === json && !patient;
  const slow = isWatched && setTimeout(report, SLOW_MS, who, "The service is slow to answer.");
  let response;
  try {
    response = await fetch(address, {
      method,
      ...encoded(body, { Authorization: `Bearer ${secret}` }),
      signal: AbortSignal.any([!patient && AbortSignal.timeout(limit), signal].filter(Boolean)),
    });
    if (response.ok) {
      const answer = response.status === 204 ? null : await read(response);
      signal?.throwIfAborted();
      if (isWatched && method === "GET") patience.set(asked, BRISK_MS + 4 * (Date.now() - began));
      return answer;
    }
  } catch {
    signal?.throwIfAborted();
    if (Date.now() - began >= limit) patience.set(asked, Math.min(2 * limit, PATIENT_MS));
    throw new Problem(0, "The service does not answer.");
  } finally {
    clearTimeout(slow);
    report(who, null);
  }
  throw response.status === 401 ? refuse() : await problemOf(response);
}

async function problemOf(response) {
  const { status } = response;
  const { detail } = await response.json().catch(() => ({}));
  if (detail && status !== 500) return new Problem(status, detail);
  return new Problem(
    status,
    `The service answered with error ${status}${detail ? `: ${detail}` : "."}`,
  );
}

function refusal(sent) {
  if (sent && sent === token()) session.dispatchEvent(new Event("refused"));
  return new Problem(401, "The token is wrong or has been revoked.");
}

const json = (response) => response.json();

/** `patient` is for a question that may rightly take minutes. */
export const get = (path, parameters, signal, { patient } = {}) =>
  request("GET", path, { parameters, signal, read: json, patient });
export const getBlob = (path, parameters, signal) =>
  request("GET", path, { parameters, signal, read: (response) => response.blob() });
/** A Blob or a FormData goes as it is, with no limit of time, and any other body as JSON. */
export const post = (
  path,
  body,
  { method = "POST", parameters, signal, patient, read = json } = {},
) => request(method, path, { parameters, body, signal, read, patient: patient ?? isFile(body) });
/** A request with a given token, whose refusal signs nobody out. */
export const sendAs = (secret, method, path, signal) =>
  request(method, path, { other: secret, signal, read: json });
/** Start a download and drop it, to hear its refusal, which a browser would keep to itself. */
export const tryDownload = (path) =>
  request("GET", path, { read: (response) => response.body.cancel() });
