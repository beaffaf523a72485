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

/**
 * Go to an address. With `replace`, the back button will not stop at the one that is left. One that
 * is `above` the present, as a dialog is, shares its place, and is left by `goBelow`.
 */
export function go(address, { replace = false, above = false } = {}) {
  if (replace) history.replaceState(history.state, "", address);
  else history.pushState(above ? { ...history.state, above } : null, "", address);
  dispatchEvent(new Event("hashchange"));
}

/** Back where `go` went above, or else to this address. Neither adds to the history. */
export const goBelow = (address) =>
  history.state?.above ? history.back() : go(address, { replace: true });

/** For a link's `onclick`: follow it with the options of `go`, unless it is to open elsewhere. */
export const following = (options) => (event) => {
  const href = event.target.closest("a")?.getAttribute("href");
  if (!href || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(href, options);
};

/** The filter on a job's rows, as the API takes it. */
export function resultFilter() {
  const { label, min_score, status, source, cause } = here();
  return { label, min_score, status, source, cause };
}

export const NO_FILTER = { label: null, min_score: null, status: null, source: null, cause: null };
export const isFiltered = () => query(resultFilter()) !== "";
