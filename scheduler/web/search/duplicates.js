// A job's duplicates tab: groups of copies, each with the one to keep first.

import { changed, go, here, link } from "../core/address.js";
import { get, query } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { counted, number, score } from "../core/format.js";
import { poll, successive } from "../core/live.js";
import { attempt, empty, note, trouble } from "../core/parts.js";
import { isActive } from "../jobs/progress.js";
import { itemViewer } from "../results/item.js";
import { download, embeddings, foundTiles, outputChoice, stepping } from "./found.js";

const [GROUPS, TILES] = [20, 12];
const UNASKED = 20_000; // The work grows with the square of the items, so more need a click.

export function show(panel, context, signal) {
  const { id } = context.job;
  const nextSignal = successive(signal);
  const threshold = h("input", { type: "number", min: 0.01, max: 1, step: "any" });
  const against = h("select", h("option", { value: "" }, "Itself"));
  const form = h(
    "form",
    { onsubmit },
    h("label", "Compare this job with", against),
    h("label", "Least likeness", threshold),
    outputChoice(context.job),
    h("button.primary", { type: "submit" }, "Find duplicates"),
  );
  const place = h("section", { "aria-label": "Groups" });
  const viewer = itemViewer(context, () => stepping(context, grids), signal);
  let [shown, grids] = [null, []];
  fill(panel, h("div.finding", form, place), viewer.element);

  function offer(value, text) {
    const known = [...against.options].find((option) => option.value === value);
    if (!known) against.append(h("option", { value }, text ?? value));
    else if (text) known.text = text;
  }

  async function listJobs() {
    for (const job of await get("jobs", { limit: 200 }, signal))
      if (job.id !== id && embeddings(job).length) offer(job.id, `${job.name} (${job.id})`);
  }
  poll(signal, listJobs, () => {});

  function onsubmit(event) {
    event.preventDefault();
    const asked = {
      against: against.value,
      threshold: threshold.value,
      output: form.elements.output?.value,
    };
    const address = link({ job: id, tab: "duplicates", ...asked, from: 0 });
    shown = null;
    go(address, { replace: address === location.hash });
  }

  function follow() {
    const {
      against: other = "",
      threshold: least = "",
      output = embeddings(context.job)[0],
      from,
    } = here();
    const asked = { against: other, threshold: least, output, offset: from };
    if (query(asked) !== shown) {
      offer(other);
      [shown, grids, against.value, threshold.value] = [query(asked), [], other, least];
      if (form.elements.output) form.elements.output.value = output;
      const [current, { ok }] = [nextSignal(), context.job.counts];
      const advice = "That takes minutes for 200,000, and four times as long for twice as many.";
      if (from === undefined && ok > UNASKED)
        fill(place, empty(`Find duplicates compares all ${number(ok)} items`, advice));
      else load(asked, current);
    }
    viewer.follow();
  }

  function load(asked, current) {
    fill(place, h("p.loading", { role: "status" }, "Comparing every item with every other…"));
    async function step() {
      const found = await get(context.path("duplicates"), { ...asked, limit: GROUPS }, current, {
        patient: true,
      });
      const first = Number(asked.offset ?? 0);
      const turn = (text, from) =>
        h("a.button", { href: changed({ from }), onclick: () => scrollTo(0, 0) }, text);
      const onclick = () => attempt(() => save({ ...asked, offset: null }));
      const copies = `${number(found.copies)} ${found.copies === 1 ? "copy" : "copies"}`;
      threshold.placeholder = found.threshold;
      fill(
        place,
        isActive(context.job) &&
          note("The job is still running. Look again to include its newer items."),
        found.total
          ? h(
              "div.chips",
              h(
                "span.quiet",
                { role: "status" },
                `${copies} in ${counted(found.total, "group")}. No file is changed.`,
              ),
              h("button", { type: "button", onclick }, "Export all as JSON Lines"),
            )
          : empty("No duplicates", `No two images are as alike as ${found.threshold}.`),
        found.groups.map(({ items }, index) => group(items, first + index + 1, current)),
        h(
          "div.pager",
          first > 0 && turn("Previous groups", Math.max(first - GROUPS, 0)),
          first + GROUPS < found.total && turn("Next groups", first + GROUPS),
        ),
      );
      viewer.drawSteps();
    }
    poll(current, step, (problem) => fill(place, trouble(problem)));
  }

  async function save(asked) {
    const { groups } = await get(context.path("duplicates"), asked, null, { patient: true });
    download(new Blob(groups.map((each) => `${JSON.stringify(each)}\n`)), `duplicates-${id}.jsonl`);
  }

  function group(items, count, current) {
    const grid = foundTiles(context, current, { captionOf });
    const rest = h(
      "button.plain",
      { type: "button", onclick: () => grid.focus(grow()) },
      "Show more of this group",
    );
    function grow() {
      const first = grid.rows.length;
      grid.add(
        items.slice(first, first + TILES).map((item) => ({ ...item, keep: item === items[0] })),
      );
      rest.hidden = grid.rows.length === items.length;
      return first;
    }
    grow();
    grids.push(grid);
    const title = h(
      "h2",
      `Group ${number(count)} `,
      h("span.quiet.small", counted(items.length, "image")),
    );
    return h("div.group", title, grid.element, rest);
  }

  function captionOf({ keep, equal, score: cosine, width, height, bytes, job }) {
    const size = [width && `${width} × ${height}`, bytes && `${number(bytes / 1000)} kB`];
    return [
      keep
        ? h("span.clipped.small.keep", "Best copy")
        : h("span.clipped.small", equal ? "Equal file" : `Likeness ${score(cosine, 3)}`),
      h("span.clipped.small.quiet", size.filter(Boolean).join(" · ")),
      here().against && h("span.clipped.small.quiet", job === id ? "In this job" : `In job ${job}`),
    ];
  }

  return { follow };
}
