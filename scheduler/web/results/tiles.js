// A grid of rows' thumbnails, each of which is fetched as it comes into sight.

import { changed } from "../core/address.js";
import { h } from "../core/dom.js";
import { fileName, position } from "../core/format.js";
import { stylesheet } from "../core/loading.js";
import { describe, matches, picture } from "./picture.js";

stylesheet(import.meta.url);

const THUMBNAIL = devicePixelRatio > 1 ? 512 : 320;

/**
 * `captionOf(row, job)` gives the line under a name, `linkOf(row)` where its tile leads, and
 * `contextOf(row)` its job, where that may be another.
 */
export function tiles(context, signal, { captionOf = caption, linkOf, contextOf } = {}) {
  const rows = [];
  const grid = h("ul.gallery", { onkeydown });
  const loaders = new WeakMap();
  const watcher = new IntersectionObserver(loadVisible, { rootMargin: "300px" });
  signal.addEventListener("abort", () => watcher.disconnect());

  function loadVisible(entries) {
    for (const { target } of entries.filter((entry) => entry.isIntersecting).reverse()) {
      watcher.unobserve(target);
      loaders.get(target)();
    }
  }

  function tile(row) {
    const { element, load } = picture(contextOf?.(row) ?? context, row, THUMBNAIL, signal);
    loaders.set(element, load);
    watcher.observe(element);
    const href = linkOf?.(row) ?? changed({ item: row.source, frame: row.frame });
    const name = h(
      "span.file",
      h("span.clipped.name", fileName(row.source)),
      " ",
      h("span.quiet.small", position(row)),
    );
    return h(
      "li",
      h("a.tile", { href, title: row.source }, element, name, captionOf(row, context.job)),
    );
  }

  function add(more) {
    rows.push(...more);
    grid.append(...more.map(tile));
  }

  function clear() {
    rows.length = 0;
    watcher.disconnect();
    grid.replaceChildren();
  }

  const focus = (index) => grid.children[index]?.firstChild.focus();

  function onkeydown(event) {
    const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
    const move = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
    if (!move || event.altKey || event.metaKey) return;
    event.preventDefault();
    focus([...grid.children].indexOf(event.target.closest("li")) + move);
  }

  return { element: grid, rows, add, clear, focus };
}

function caption(row, job) {
  if (row.status === "failed") return h("span.clipped.small.failed", "Failed");
  const kept = row.detections.filter(matches);
  const detects = Object.values(job.roles).includes("boxes");
  if (!kept.length)
    return h(
      "span.clipped.small.quiet",
      detects ? "Nothing found" : `${row.width} × ${row.height}`,
    );
  if (kept.length === 1 && describe(kept[0]))
    return h("span.clipped.small.quiet", describe(kept[0]));
  if (!detects) return h("span.clipped.small.quiet", kept.map(describe).join(", "));
  const counts = new Map();
  for (const { label } of kept) counts.set(label || "box", (counts.get(label || "box") ?? 0) + 1);
  return h(
    "span.clipped.small.quiet",
    [...counts].map(([label, count]) => (count > 1 ? `${label} ×${count}` : label)).join(", "),
  );
}
