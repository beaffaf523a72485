// Thumbnails of the items that a search or a look for duplicates has found, in this job or another.

import { changed, following, link } from "../core/address.js";
import { route } from "../core/api.js";
import { h } from "../core/dom.js";
import { fileName, position } from "../core/format.js";
import { stylesheet } from "../core/loading.js";
import { tiles } from "../results/tiles.js";

stylesheet(import.meta.url);

/** The outputs of a job that are embeddings. */
export const embeddings = ({ roles }) =>
  Object.keys(roles).filter((name) => roles[name] === "embedding");

/** A labelled choice among them, if there are several. */
export const outputChoice = (job) =>
  embeddings(job).length > 1 &&
  h(
    "label",
    "Output",
    h(
      "select",
      { name: "output" },
      embeddings(job).map((name) => h("option", name)),
    ),
  );

/** As `tiles`. With `more(row)`, an address, each tile has a link to its likes below it. */
export function foundTiles(context, signal, { captionOf, more }) {
  const isOwn = (row) => row.job === context.job.id;
  const other = (row) => ({
    job: context.job,
    path: (...parts) => route("jobs", row.job, ...parts),
  });
  const linkOf = ({ job, source: item, frame }) =>
    isOwn({ job }) ? changed({ item, frame }) : link({ job, item, frame });
  const contextOf = (row) => (isOwn(row) ? context : other(row));
  const grid = tiles(context, signal, { captionOf, linkOf, contextOf });
  const rowOf = (element) => grid.rows[[...grid.element.children].indexOf(element.closest("li"))];
  grid.element.onclick = (event) => {
    const tile = event.target.closest("a.tile");
    if (tile && isOwn(rowOf(tile))) following({ above: true })(event);
  };

  function add(found) {
    const first = grid.rows.length;
    grid.add(found.map((item) => ({ ...item, status: "ok", detections: [] })));
    for (const [index, row] of more ? found.entries() : []) {
      const label = `More like this: ${fileName(row.source)} ${position(row)}`.trim();
      const anchor = h("a.small.more", { href: more(row), "aria-label": label }, "More like this");
      grid.element.children[first + index].append(anchor);
    }
  }
  return { ...grid, add };
}

/** What the item's dialog steps through: the job's own rows in some grids. */
export function stepping(context, grids) {
  const own = grids.flatMap((grid) =>
    grid.rows
      .map((row, index) => ({ row, grid, index }))
      .filter(({ row }) => row.job === context.job.id),
  );
  const focus = (at) => own[at]?.grid.focus(own[at].index);
  return { rows: own.map(({ row }) => row), hasMore: () => false, focus };
}

export function download(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
