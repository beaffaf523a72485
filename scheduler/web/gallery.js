// The thumbnails of the rows that match the filter. Only a retry takes tiles away.

import { changed, isFiltered, resultFilter } from "./address.js";
import { Problem, get } from "./api.js";
import { fill, h, patch } from "./dom.js";
import { chips } from "./filters.js";
import { counted, fileName, number, position } from "./format.js";
import { poll } from "./live.js";
import { empty, loading, trouble } from "./parts.js";
import { describe, matches, picture } from "./picture.js";
import { isActive } from "./progress.js";

const PAGE = 48;
const THUMBNAIL = devicePixelRatio > 1 ? 512 : 320;

export function gallery(place, context, grown, signal) {
  const filter = resultFilter();
  const rows = [];
  const [tally, grid, foot] = [
    h("span.quiet", { role: "status" }),
    h("ul.gallery", { onkeydown }),
    h("div", loading()),
  ];
  const loaders = new WeakMap();
  const watcher = new IntersectionObserver(loadVisible, { rootMargin: "300px" });
  let [wanted, cursor, more] = [PAGE, null, true];
  let afterLoad = null;
  signal.addEventListener("abort", () => watcher.disconnect());
  const hadFocus = place.contains(document.activeElement);
  const head = h("div.chips", { tabindex: -1 }, tally, chips());
  fill(place, head, grid, foot);
  if (hadFocus) head.focus({ preventScroll: true });

  function loadVisible(entries) {
    for (const { target } of entries.filter((entry) => entry.isIntersecting).reverse()) {
      watcher.unobserve(target);
      loaders.get(target)();
    }
  }

  function tile(row) {
    const { element, load } = picture(context, row, THUMBNAIL, signal);
    loaders.set(element, load);
    watcher.observe(element);
    const href = changed({ item: row.source, frame: row.frame });
    const name = h(
      "span.file",
      h("span.clipped.name", fileName(row.source)),
      " ",
      h("span.quiet.small", position(row)),
    );
    return h(
      "li",
      h("a.tile", { href, title: row.source }, element, name, caption(row, context.job)),
    );
  }

  /** A retry replaces the failed rows, and adds others among those that are shown. */
  function restart() {
    [rows.length, cursor, more] = [0, null, true];
    watcher.disconnect();
    grid.replaceChildren();
    return 0;
  }

  async function step() {
    const active = isActive(context.job);
    if (rows.length < wanted || !more) {
      // Starting afresh lets a job that has ended meanwhile come sorted by name.
      if (!rows.length && !more) cursor = null;
      const limit = Math.max(wanted - rows.length, 1);
      let page;
      try {
        page = await get(context.path("results"), { ...filter, cursor, limit }, signal);
      } catch (error) {
        if (!(cursor && error instanceof Problem && error.status === 409)) throw error;
        return restart();
      }
      if (rows.length < wanted) {
        rows.push(...page.results);
        grid.append(...page.results.map(tile));
        [cursor, more] = [page.cursor ?? cursor, page.more];
        context.hasVideo ||= page.results.some((row) => row.time !== null);
      } else more = page.results.length > 0 || page.more;
    }
    if (more && rows.length < wanted) return 0;
    draw(active);
    afterLoad?.();
    afterLoad = null;
    grown();
  }

  function draw(active) {
    const { ok, failed } = context.job.counts;
    const all = isFiltered()
      ? `First ${counted(rows.length, "item")}`
      : `${number(rows.length)} of ${counted(ok + failed, "item")}`;
    patch(tally, more ? all : counted(rows.length, "item"));
    const onclick = () => {
      const first = rows.length;
      extend(() => focus(first));
    };
    patch(
      foot,
      !rows.length && nothing(active),
      more && h("div.pager", h("button", { type: "button", onclick }, "Show more")),
    );
  }

  function extend(then) {
    wanted = rows.length + PAGE;
    afterLoad = then;
    refresh();
  }

  const focus = (index) => grid.children[index]?.firstChild.focus();

  function onkeydown(event) {
    const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
    const move = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
    if (!move || event.altKey || event.metaKey) return;
    event.preventDefault();
    focus([...grid.children].indexOf(event.target.closest("li")) + move);
  }

  const refresh = poll(signal, step, (problem) => patch(foot, trouble(problem)));
  return { rows, refresh, extend, focus, hasMore: () => more };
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

function nothing(active) {
  if (isFiltered())
    return empty(
      "No item matches",
      active ? "None so far; the job is still running." : "Remove a filter, or lower the score.",
    );
  return active
    ? empty("No results yet", "They will appear here as workers finish them.")
    : empty("This job has no results");
}
