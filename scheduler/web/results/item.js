// One item at full size, in a dialog above the gallery, which so keeps its place.

import { changed, go, goBelow, here, link, resultFilter } from "../core/address.js";
import { Problem, get } from "../core/api.js";
import { fill, h, patch } from "../core/dom.js";
import { fileName, position } from "../core/format.js";
import { poll, successive } from "../core/live.js";
import { stylesheet } from "../core/loading.js";
import { attempt, empty, loading, trouble } from "../core/parts.js";
import { hasRole } from "../views.js";
import { details } from "./item-details.js";
import { picture } from "./picture.js";

stylesheet(import.meta.url);

const LARGEST = 2048;

export function itemViewer(context, currentGallery, signal) {
  const nextSignal = successive(signal);
  const [title, steps, stage, side] = [
    h("div.about"),
    h("div.tools"),
    h("div.canvas"),
    h("aside.details", { tabindex: 0, "aria-label": "Details" }),
  ];
  const [back, forth, place] = [h("span"), h("span"), h("output.quiet.small")];
  const slider = h("input", {
    type: "range",
    "aria-label": "Frame",
    oninput: () => patch(place, `frame ${slider.value}`),
    onchange: () => open({ source: item.result.source, frame: slider.valueAsNumber }),
  });
  const film = h("div.film", { hidden: true }, back, slider, forth, place);
  const toggle = h("input", {
    type: "checkbox",
    checked: true,
    onchange: () => stage.classList.toggle("bare", !toggle.checked),
  });
  const close = h(
    "button",
    { type: "button", title: "Close (Esc)", onclick: () => element.close() },
    "Close",
  );
  const element = h(
    "dialog.item",
    { "aria-label": "Item", tabindex: -1 },
    h(
      "header",
      title,
      h(
        "div.tools",
        h("label.toggle", { title: "Show results on the picture (O)" }, toggle, "Overlay"),
        steps,
        close,
      ),
    ),
    h("div.viewing", stage, film),
    side,
  );
  let item = null;
  let shown = null;
  let pending = null; // Steps asked for while a frame was on its way.
  let around = {}; // The items on either side, for one that the gallery lacks.
  let stepping = Promise.resolve();
  let last = -1; // Where in the gallery the user last was.

  const open = ({ source, frame }) => go(changed({ item: source, frame }), { replace: true });

  function indexInGallery() {
    const { item: source, frame } = here();
    const isShown = (row) => row.source === source && row.frame === Number(frame ?? 0);
    return currentGallery().rows.findIndex(isShown);
  }

  function askAround(current) {
    const { item: source, frame } = here();
    return get(context.path("neighbors"), { ...resultFilter(), item: source, frame }, current);
  }

  async function neighbor(by) {
    const { rows, hasMore, extend } = currentGallery();
    const index = indexInGallery();
    if (index < 0) return (await askAround())[by < 0 ? "previous" : "next"];
    if (by > 0 && !rows[index + 1] && hasMore()) await new Promise(extend);
    return rows[index + by];
  }

  function stepItem(by) {
    const step = async () => {
      const row = element.open && (await neighbor(by));
      if (row && element.open) open(row);
    };
    stepping = stepping.then(() => attempt(step));
  }

  function stepFrame(by) {
    if (pending !== null) return void (pending += by);
    const frame = by < 0 ? item?.previous_frame : item?.next_frame;
    if ((frame ?? null) === null) return;
    open({ source: item.result.source, frame });
    pending = by - Math.sign(by);
  }

  function onkeydown(event) {
    if (!element.open || event.altKey || event.ctrlKey || event.metaKey) return;
    // The slider's own steps would fall between sampled frames.
    const arrow = event.target === slider ? stepFrame : stepItem;
    const keys = {
      ArrowLeft: () => arrow(-1),
      ArrowRight: () => arrow(1),
      ",": () => stepFrame(-1),
      ".": () => stepFrame(1),
      o: () => toggle.click(),
      ...(event.target === slider && {
        ArrowDown: () => stepFrame(-1),
        ArrowUp: () => stepFrame(1),
      }),
    };
    if (!keys[event.key]) return;
    event.preventDefault();
    keys[event.key]();
  }

  const stepper = (sign, name, key, possible, onclick) =>
    h(
      "button.step",
      {
        type: "button",
        "aria-label": name,
        title: `${name} (${key})`,
        "aria-disabled": !possible,
        onclick,
      },
      sign,
    );

  function drawSteps() {
    const { rows, hasMore } = currentGallery();
    const index = indexInGallery();
    if (index >= 0) last = index;
    const [before, after] =
      index < 0
        ? [around.previous, around.next]
        : [index > 0, index + 1 < rows.length || hasMore()];
    patch(
      steps,
      stepper("←", "Previous item", "Left", before, () => stepItem(-1)),
      stepper("→", "Next item", "Right", after, () => stepItem(1)),
    );
  }

  function drawFilm() {
    const { result, first_frame: first, last_frame: last } = item;
    film.hidden = first === null || first === last;
    Object.assign(slider, { min: first, max: last, value: result.frame });
    patch(place, position(result) || "page 1");
    patch(
      back,
      stepper("‹", "Previous frame", "comma", item.previous_frame !== null, () => stepFrame(-1)),
    );
    patch(
      forth,
      stepper("›", "Next frame", "full stop", item.next_frame !== null, () => stepFrame(1)),
    );
  }

  async function load(source, frame, current) {
    item = await get(context.path("item"), { source, frame }, current);
    if (!item.result) throw new Problem(404, "There is no such item.");
    const owed = pending;
    pending = null;
    const row = item.result;
    if (row.frame !== Number(frame ?? 0)) return open(row); // The slider fell between sampled frames.
    patch(
      title,
      h("h2.clipped", fileName(row.source)),
      h("div.clipped.quiet.small", { title: row.source }, row.source),
    );
    drawFilm();
    if (owed) stepFrame(owed);
    if (current.aborted) return;
    if (side.contains(document.activeElement)) side.focus({ preventScroll: true });
    const played = link({ job: context.job.id, tab: "video", video: row.source, t: row.time });
    const alone = link({ job: context.job.id, source: row.source });
    const likes = link({
      job: context.job.id,
      tab: "search",
      like: row.source,
      like_frame: row.frame,
    });
    const isEmbedded = row.status === "ok" && hasRole("embedding")(context.job);
    fill(
      side,
      isEmbedded && h("p", h("a.button", { href: likes }, "More like this")),
      details(row, current),
      h(
        "p.pager",
        !film.hidden && h("a.button", { href: alone }, "Show only this file in the gallery"),
        row.time !== null && h("a.button", { href: played }, "Play from here"),
      ),
    );
    // The last picture stays until this one is there, so that stepping does not flicker.
    const next = picture(context, row, LARGEST, current, { compares: true });
    stage.setAttribute("aria-busy", true);
    await next.load();
    if (current.aborted) return;
    stage.removeAttribute("aria-busy");
    fill(stage, next.element);
  }

  function fail(problem) {
    [item, pending, film.hidden] = [null, null, true];
    fill(side);
    stage.removeAttribute("aria-busy");
    fill(
      stage,
      problem.status === 404
        ? empty("There is no such item", "A retry may have removed it, or the link is wrong.")
        : trouble(problem),
    );
  }

  function follow() {
    const { item: source, frame } = here();
    const wanted = source ? `${frame} ${source}` : null;
    if (wanted === shown) return;
    shown = wanted;
    pending = 0;
    const current = nextSignal();
    if (!source) return element.close();
    if (!element.open) {
      fill(stage, loading());
      fill(side);
      fill(title, h("h2.clipped", fileName(source)));
      film.hidden = true;
      element.showModal();
      element.focus();
    }
    drawSteps();
    poll(current, () => load(source, frame, current), fail);
    if (indexInGallery() >= 0) return;
    const look = async () => {
      around = await askAround(current);
      drawSteps();
    };
    poll(current, look, () => (around = {}));
  }

  element.addEventListener("close", () => {
    if (element.open || signal.aborted) return;
    if (here().item) goBelow(changed({ item: null, frame: null }));
    currentGallery().focus(last);
  });
  // Not on the dialog: the focus leaves that when the element that had it is replaced.
  document.addEventListener("keydown", onkeydown, { signal });
  return { element, follow, drawSteps: () => element.open && drawSteps() };
}
