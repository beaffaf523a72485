// Keeps a view up to date while it can be seen.

import { Problem } from "./api.js";
import { report } from "./notices.js";

const RETRY_MS = 2000;

/**
 * Run `step` now, and again after as many milliseconds as it returns; if it returns nothing, only
 * when woken. An outage is announced and sat out, and any other problem goes to `fail`.
 * Returns a function that wakes it. Steps never overlap, and none starts in a hidden tab.
 */
export function poll(signal, step, fail) {
  let timer;
  let busy = false;
  let due = false;

  async function wake() {
    clearTimeout(timer);
    due = busy || document.hidden;
    if (due || signal.aborted) return;
    busy = true;
    let pause;
    try {
      pause = await step();
      report(wake, null);
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Problem)) throw error;
      report(wake, error.passing && `${error.message.replace(/\.$/, "")}. Trying again.`);
      if (error.passing) pause = RETRY_MS;
      else fail(error);
    } finally {
      busy = false;
    }
    if (due) wake();
    else if (pause !== undefined) timer = setTimeout(wake, pause);
  }

  document.addEventListener("visibilitychange", () => due && wake(), { signal });
  signal.addEventListener("abort", () => report(wake, null));
  queueMicrotask(wake);
  return wake;
}

/** Gives a function that ends the signal it gave last, and gives a new one within `parent`. */
export function successive(parent) {
  let current;
  parent?.addEventListener("abort", () => current?.abort());
  return () => {
    current?.abort();
    current = new AbortController();
    return current.signal;
  };
}
