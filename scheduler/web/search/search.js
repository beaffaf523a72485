// A job's search tab: by words, by an image, or by one of its items.

import { go, here, link } from "../core/address.js";
import { get, getBlob, post, query, route } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { clock, counted, fileName, score } from "../core/format.js";
import { poll, successive } from "../core/live.js";
import { attempt, empty, loading, note, trouble } from "../core/parts.js";
import { isActive } from "../jobs/progress.js";
import { itemViewer } from "../results/item.js";
import { download, embeddings, foundTiles, outputChoice, stepping } from "./found.js";

const [PAGE, MOST] = [24, 960];
// A job's first search reads its embeddings in growing steps, each of which shows the best so far.
const [FIRST_READ, MOST_READ] = [10_000, 80_000];

export function show(panel, context, signal) {
  const { id, schedule } = context.job;
  const nextSignal = successive(signal);
  const words = h("input", {
    type: "search",
    name: "q",
    maxlength: 2000,
    placeholder: "a dog on a beach",
  });
  const picker = h("input", {
    type: "file",
    accept: "image/*",
    hidden: true,
    onchange: () => use(picker.files[0]),
  });
  const days = h("input", { type: "checkbox", onchange: () => ask(here()) });
  const form = h(
    "form",
    { role: "search", onsubmit },
    h("label.words", "Describe what to find", words),
    outputChoice(context.job),
    h("button.primary", { type: "submit" }, "Search"),
    h("button", { type: "button", onclick: () => picker.click() }, "By an image…"),
    picker,
    schedule && h("label.choice", days, `In every day of ${schedule}`),
  );
  const place = h("section", { "aria-label": "Hits" });
  const viewer = itemViewer(context, () => stepping(context, grid ? [grid] : []), signal);
  const whole = h("div.finding", form, place);
  let [shown, grid, file] = [null, null, null];
  fill(panel, whole, viewer.element);
  form.elements.output?.addEventListener("change", () => ask(here()));
  whole.addEventListener("dragover", (event) => event.preventDefault());
  whole.addEventListener("drop", (event) => {
    event.preventDefault();
    use(event.dataTransfer.files[0]);
  });

  function address({ q, like, like_frame, image }) {
    const how = { output: form.elements.output?.value, days: days.checked ? "all" : null };
    return link({ job: id, tab: "search", q, like, like_frame, image, ...how });
  }

  function ask(what) {
    shown = null; // The same question may have a new answer.
    go(address(what), { replace: address(what) === location.hash });
  }

  function onsubmit(event) {
    event.preventDefault();
    ask({ q: words.value.trim() });
  }

  function use(chosen) {
    if (!chosen) return;
    [file, picker.value] = [chosen, ""];
    ask({ image: file.name });
  }

  function follow() {
    const {
      q,
      like,
      like_frame: frame,
      image,
      days: span,
      output = embeddings(context.job)[0],
    } = here();
    const question = query({ q, like, frame, image, span, output });
    if (question !== shown) {
      [shown, grid, words.value, days.checked] = [
        question,
        null,
        q ?? "",
        Boolean(schedule && span),
      ];
      if (form.elements.output) form.elements.output.value = output;
      const [current, body] = [nextSignal(), file?.name === image ? file : null];
      const what = q ? `for “${q}”` : `like ${fileName(like ?? image ?? "")}`;
      if (q || like || body) search({ text: q, like, frame, output }, body, what, current);
      else fill(place, invitation(image));
    }
    viewer.follow();
  }

  function search(parameters, body, what, current) {
    const path = days.checked ? route("schedules", schedule, "search") : context.path("search");
    const more = (row) => address({ like: row.source, like_frame: row.frame });
    const found = (grid = foundTiles(context, current, { captionOf, more }));
    const [tally, foot] = [h("span.quiet", { role: "status" }), h("div", loading())];
    const saver = h(
      "button",
      { type: "button", hidden: true, onclick: () => attempt(save) },
      "Export these as CSV",
    );
    const partial =
      isActive(context.job) &&
      note("The job is still running. Search again to include its newer items.");
    const nameOf = (hit) => `${hit.job} ${hit.frame} ${hit.source}`;
    let [limit, isWhole] = [PAGE, false];
    fill(place, partial, h("div.chips", tally, saver), found.element, foot);

    function request(read) {
      const asked = { ...parameters, limit, read };
      return body
        ? post(path, body, { parameters: asked, signal: current })
        : get(path, asked, current, { patient: true });
    }

    function replace(hits) {
      const [before, after] = [found.rows.map(nameOf), hits.map(nameOf)];
      if (before.join("\n") === after.join("\n")) return;
      const at = [...found.element.children].findIndex((tile) => tile.matches(":focus-within"));
      found.clear();
      found.add(hits);
      if (at >= 0) found.focus(Math.max(0, after.indexOf(before[at])));
      viewer.drawSteps();
    }

    /** It goes on in a hidden tab. Hits stay as they are while one of them is open. */
    async function firstHits() {
      const isHeld = () => viewer.element.open && found.rows.length > 0;
      for (let read = FIRST_READ; ; read = Math.min(2 * read, MOST_READ)) {
        const { hits, unread } = await request(read);
        if (!unread && isHeld())
          await new Promise((end) => viewer.element.addEventListener("close", end, { once: true }));
        if (!isHeld()) replace(hits);
        if ((isWhole = !unread)) return hits;
        fill(tally, `The best so far ${what}, with ${counted(unread, "item")} still to search`);
      }
    }

    async function step() {
      const first = isWhole ? found.rows.length : 0;
      const hits = isWhole ? (await request()).hits : await firstHits();
      const known = new Set(found.rows.map(nameOf));
      found.add(hits.filter((hit) => !known.has(nameOf(hit))));
      saver.hidden = !hits.length;
      fill(tally, hits.length > 0 && `The best ${counted(found.rows.length, "hit")} ${what}`);
      const onclick = () => ((limit = found.rows.length + PAGE), again());
      fill(
        foot,
        !hits.length && empty("Nothing to search", "No item has an embedding so far."),
        hits.length === limit &&
          limit < MOST &&
          h("div.pager", h("button", { type: "button", onclick }, "Show more")),
      );
      if (first) found.focus(first);
      viewer.drawSteps();
    }

    async function save() {
      const asked = { ...parameters, limit, format: "csv" };
      const read = (response) => response.blob();
      const table = body ? post(path, body, { parameters: asked, read }) : getBlob(path, asked);
      download(await table, `hits-${id}.csv`);
    }

    const again = poll(current, step, (problem) => fill(foot, trouble(problem)));
  }

  function captionOf({ score: cosine, start, end, day }) {
    const parts = [
      score(cosine, 3),
      start !== end && `${clock(start)} to ${clock(end)}`,
      days.checked && day,
    ];
    return h("span.clipped.small.quiet", parts.filter(Boolean).join(" · "));
  }

  return { follow };
}

const invitation = (lost) =>
  empty(
    lost ? `Choose ${lost} again` : "Search by words or by example",
    lost && "A link does not hold the image itself.",
    "Type what an image shows, drop an image here, or open an item and choose More like this.",
  );
