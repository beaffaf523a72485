// One item at full size, in a dialog above the gallery, which so keeps its place.

import { changed, go, here, link } from "../core/address.js";
import { Problem, get } from "../core/api.js";
import { fill, h, patch } from "../core/dom.js";
import { fileName, position } from "../core/format.js";
import { poll, successive } from "../core/live.js";
import { stylesheet } from "../core/loading.js";
import { empty, loading, trouble } from "../core/parts.js";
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
    { "aria-label": "Item", tabindex: -1, onkeydown },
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
  let index = -1; // In the gallery. It stays while stepping through frames that the gallery lacks.
  let pending = null; // Steps asked for while a frame was on its way.

  const open = ({ source, frame }) => go(changed({ item: source, frame }), { replace: true });

  function stepItem(by) {
    const { rows, hasMore, extend } = currentGallery();
    if (index < 0) return;
    if (rows[index + by]) open(rows[index + by]);
    else if (by > 0 && hasMore())
      extend(() => element.open && rows[index + 1] && open(rows[index + 1]));
  }

  function stepFrame(by) {
    if (pending !== null) return void (pending += by);
    const frame = by < 0 ? item?.previous_frame : item?.next_frame;
    if ((frame ?? null) === null) return;
    open({ source: item.result.source, frame });
    pending = by - Math.sign(by);
  }

  function onkeydown(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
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
    const { item: source, frame } = here();
    const found = rows.findIndex(
      (row) => row.source === source && row.frame === Number(frame ?? 0),
    );
    if (found >= 0 || rows[index]?.source !== source) index = found;
    patch(
      steps,
      stepper("←", "Previous item", "Left", index > 0, () => stepItem(-1)),
      stepper("→", "Next item", "Right", index >= 0 && (index + 1 < rows.length || hasMore()), () =>
        stepItem(1),
      ),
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
    patch(
      title,
      h("h2.clipped", fileName(row.source)),
      h("div.clipped.quiet.small", { title: row.source }, row.source),
    );
    drawFilm();
    if (owed) stepFrame(owed);
    if (current.aborted) return;
    const alone = link({ job: context.job.id, source: row.source });
    fill(
      side,
      details(row, current),
      !film.hidden &&
        h("p.pager", h("a.button", { href: alone }, "Show only this file in the gallery")),
    );
    // The last picture stays until this one is there, so that stepping does not flicker.
    const next = picture(context, row, LARGEST, current);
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
  }

  element.addEventListener("close", () => {
    if (element.open || signal.aborted) return;
    if (here().item) go(changed({ item: null, frame: null }), { replace: true });
    currentGallery().focus(index);
  });
  return { element, follow, drawSteps: () => element.open && drawSteps() };
}
