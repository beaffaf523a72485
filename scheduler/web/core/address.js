// The page's whole state is in the address, after the #, so every view can be linked to.

import { query } from "./api.js";

/** The parameters of the present address. `label` is a list. */
export function here() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  return { ...Object.fromEntries(parameters), label: parameters.getAll("label") };
}

export const link = (parameters) => `#${query(parameters)}`;

/** A link to the present address with some parameters changed. Null removes one. */
export const changed = (changes) => link({ ...here(), ...changes });

/** Go to an address. With `replace`, the back button will not stop at the one that is left. */
export function go(address, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", address);
  dispatchEvent(new Event("hashchange"));
}

/** The filter on a job's rows, as the API takes it. */
export function resultFilter() {
  const { label, min_score, status, source, cause } = here();
  return { label, min_score, status, source, cause };
}

export const NO_FILTER = { label: null, min_score: null, status: null, source: null, cause: null };
export const isFiltered = () => query(resultFilter()) !== "";
