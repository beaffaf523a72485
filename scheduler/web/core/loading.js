// Fetches a view's code and stylesheets when it is first shown.

import { fill, h } from "./dom.js";
import { empty, loading } from "./parts.js";

const sheets = [];

/** Add the stylesheet of a module's own name: `stylesheet(import.meta.url)`, at its top. */
export function stylesheet(module) {
  const element = h("link", { rel: "stylesheet", href: module.replace(/\.js$/, ".css") });
  sheets.push(new Promise((onload, onerror) => Object.assign(element, { onload, onerror })));
  document.head.append(element);
}

/**
 * Show an entry of views.js in an element, by calling its module's `show(element, ...given, signal)`.
 * That may return `follow`, for each address while it is shown. A job's tab may also return `refresh`,
 * for news of the job, and `rows`, which gives the filter on the rows that it shows.
 */
export function mount(entry, element, given, signal) {
  let shown;
  async function start() {
    let module;
    try {
      module = await entry.load();
      await Promise.all(sheets);
    } catch (error) {
      if (!signal.aborted) fill(element, unavailable());
      throw error;
    }
    if (signal.aborted) return;
    shown = module.show(element, ...given, signal);
    shown?.follow?.();
  }
  fill(element, loading());
  start();
  return {
    follow: () => shown?.follow?.(),
    refresh: () => shown?.refresh?.(),
    rows: () => shown?.rows?.(),
  };
}

// A browser remembers that a module failed, so only a new page can ask again.
const unavailable = () =>
  empty(
    "This part of the page could not be loaded",
    h("button", { type: "button", onclick: () => location.reload() }, "Reload"),
  );
