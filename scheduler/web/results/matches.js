// How many rows match the filter, and their labels. A large job's come a stretch at a time.

import { resultFilter } from "../core/address.js";
import { get, query } from "../core/api.js";
import { poll } from "../core/live.js";
import { isActive } from "../jobs/progress.js";

const AGAIN_MS = 3000;

/**
 * Calls `tell` with `items`, `labels` and `partial` as they become known. `labels` is null where the
 * summary's hold. A running job is counted again and again, and its last total stays meanwhile.
 */
export function countMatches(context, tell, signal) {
  const filter = resultFilter();
  if (!query(filter)) return;
  let [cursor, items, labels, began, wasActive, hasTotal] = [null, 0, null, 0, false, false];
  async function step() {
    if (cursor === null)
      [items, labels, began, wasActive] = [0, null, Date.now(), isActive(context.job)];
    const stretch = await get(context.path("matches"), { ...filter, cursor }, signal);
    cursor = stretch.cursor;
    items += stretch.items;
    if (stretch.labels) labels ??= new Map();
    for (const { label, count } of stretch.labels ?? [])
      labels.set(label, (labels.get(label) ?? 0) + count);
    if (cursor === null || !hasTotal) tell({ items, labels, partial: cursor !== null });
    if (cursor !== null) return 0;
    hasTotal = true;
    return wasActive ? AGAIN_MS + 3 * (Date.now() - began) : undefined;
  }
  poll(signal, step, () => {}); // The gallery has the same filter, and says why it is refused.
}
