// The thumbnails of the rows that match the filter. Only a retry takes tiles away.

import { following, isFiltered, resultFilter } from "../core/address.js";
import { Problem, get, query } from "../core/api.js";
import { fill, h, patch } from "../core/dom.js";
import { counted, number } from "../core/format.js";
import { poll } from "../core/live.js";
import { empty, loading, trouble } from "../core/parts.js";
import { place } from "../core/places.js";
import { isActive } from "../jobs/progress.js";
import { chips } from "./filters.js";
import { tiles } from "./tiles.js";

const [PAGE, LARGEST_PAGE] = [48, 1000];

export function gallery(element, context, grown, signal) {
  const filter = resultFilter();
  const [tally, foot] = [h("span.quiet", { role: "status" }), h("div", loading())];
  const grid = tiles(context, signal);
  const { rows, focus } = grid;
  const key = `tiles ${query(filter)}`;
  let [wanted, cursor, more, total] = [place()[key] ?? PAGE, null, true, null];
  grid.element.onclick = following({ above: true });
  let afterLoad = null;
  const hadFocus = element.contains(document.activeElement);
  const head = h("div.chips", { tabindex: -1 }, tally, chips());
  fill(element, head, grid.element, foot);
  if (hadFocus) head.focus({ preventScroll: true });

  /** A retry replaces the failed rows, and adds others among those that are shown. */
  function restart() {
    [cursor, more] = [null, true];
    grid.clear();
    return 0;
  }

  async function step() {
    const active = isActive(context.job);
    if (rows.length < wanted || !more) {
      // Starting afresh lets a job that has ended meanwhile come sorted by name.
      if (!rows.length && !more) cursor = null;
      const limit = Math.min(Math.max(wanted - rows.length, 1), LARGEST_PAGE);
      let page;
      try {
        page = await get(context.path("results"), { ...filter, cursor, limit }, signal);
      } catch (error) {
        if (!(cursor && error instanceof Problem && error.status === 409)) throw error;
        return restart();
      }
      if (rows.length < wanted) {
        grid.add(page.results);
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

  function drawTally() {
    const { ok, failed } = context.job.counts;
    const { items, partial } = isFiltered()
      ? (total ?? { items: 0, partial: true })
      : { items: ok + failed };
    const all = `${partial ? "at least " : ""}${counted(Math.max(items, rows.length), "item")}`;
    patch(tally, more ? `${number(rows.length)} of ${all}` : counted(rows.length, "item"));
  }

  function draw(active) {
    drawTally();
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
    place()[key] = wanted = rows.length + PAGE;
    afterLoad = then;
    refresh();
  }

  const refresh = poll(signal, step, (problem) => patch(foot, trouble(problem)));
  function setTotal(found) {
    total = found;
    if (rows.length) drawTally();
  }
  return { rows, refresh, extend, focus, hasMore: () => more, counted: setTotal };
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
