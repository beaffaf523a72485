// Draws lines and zones on a frame: by pointer, or from the keyboard.

import { post } from "../core/api.js";
import { fill, h, patch } from "../core/dom.js";
import { fileName } from "../core/format.js";
import { pressed, refusals } from "../core/forms.js";
import { stylesheet } from "../core/loading.js";

stylesheet(import.meta.url);

const KINDS = {
  lines: {
    noun: "line",
    least: 2,
    usual: [
      [0.2, 0.5],
      [0.8, 0.5],
    ],
  },
  zones: {
    noun: "zone",
    least: 3,
    usual: [
      [0.3, 0.3],
      [0.7, 0.3],
      [0.7, 0.7],
      [0.3, 0.7],
    ],
  },
};
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const SHORTEST = 0.02; // A shorter drag is a click.
const HELP =
  "Drag across the frame to draw, and drag a point to move it. Or add one with a button: the " +
  "arrow keys move a point, further with Shift, and on a zone Enter adds one and Delete removes it. " +
  "The arrow on a line points forward.";

const within = (share) => Math.round(Math.min(Math.max(share, 0), 1) * 1e4) / 1e4;
const percent = (share) => `${share * 100}%`;

function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const pair of Object.entries(attributes)) element.setAttribute(...pair);
  return element;
}

/**
 * `given` has `lines` and `zones`, by name. New ones are in fractions of the frame, and so fit
 * videos of any size. One in pixels stays so, and needs the frame's `size` to be shown.
 */
export function regions(given, jobOf, changed, size) {
  const shapes = Object.keys(KINDS).flatMap((kind) =>
    Object.entries(given[kind] ?? {}).map(([name, points]) => ({
      kind,
      name,
      points: structuredClone(points),
      inPixels: points.flat().some((each) => each > 2 || each < -1),
    })),
  );
  const image = h("img", { alt: "", draggable: "false" });
  const outlines = svg("svg", {
    viewBox: "0 0 1 1",
    preserveAspectRatio: "none",
    "aria-hidden": true,
  });
  const [marks, names, tools, caption] = [
    h("div"),
    h("ul.names"),
    h("div.segments"),
    h("span.quiet.small"),
  ];
  const board = h("div.board", { hidden: true }, image, outlines, marks);
  const problems = refusals();
  let tool = "lines";
  let made = 0;

  const scale = (shape) =>
    shape.inPixels ? (size ?? [image.naturalWidth, image.naturalHeight]) : [1, 1];
  const shares = (shape) =>
    shape.points.map((point) => point.map((each, axis) => each / scale(shape)[axis]));
  const keyOf = (shape) => (shape.key ??= made += 1);

  function move(shape, index, share) {
    const point = share.map((each, axis) => within(each) * scale(shape)[axis]);
    shape.points[index] = shape.inPixels ? point.map(Math.round) : point;
  }

  function add(kind, points) {
    let count = 1;
    while (shapes.some(({ name }) => name === `${KINDS[kind].noun} ${count}`)) count += 1;
    shapes.push({ kind, name: `${KINDS[kind].noun} ${count}`, points: structuredClone(points) });
    return shapes.at(-1);
  }

  function update(shape, index) {
    draw();
    changed();
    if (shape) marks.querySelector(`[data-key="${keyOf(shape)} ${index}"]`).focus();
  }

  function onPointKey(event, shape, index) {
    const points = shares(shape);
    const isZone = shape.kind === "zones";
    if (event.key in ARROWS) {
      const stride = event.shiftKey ? 0.05 : 0.005;
      move(
        shape,
        index,
        points[index].map((each, axis) => each + ARROWS[event.key][axis] * stride),
      );
      update(shape, index);
    } else if (event.key === "Enter" && isZone) split(shape, index);
    else if (
      ["Delete", "Backspace"].includes(event.key) &&
      points.length > KINDS[shape.kind].least
    ) {
      shape.points.splice(index, 1);
      update(shape, Math.max(index - 1, 0));
    } else return;
    event.preventDefault();
  }

  /** A new point, halfway to the next. */
  function split(shape, index) {
    const [from, to] = [index, (index + 1) % shape.points.length].map(
      (each) => shares(shape)[each],
    );
    shape.points.splice(index + 1, 0, null);
    move(
      shape,
      index + 1,
      from.map((each, axis) => (each + to[axis]) / 2),
    );
    update(shape, index + 1);
  }

  function marksOf(shape) {
    const points = shares(shape);
    const at = ([x, y]) => ({ left: percent(x), top: percent(y) });
    const handles = points.map((point, index) =>
      h("button.point", {
        type: "button",
        style: at(point),
        "data-key": `${keyOf(shape)} ${index}`,
        "aria-label": `${shape.name}, point ${index + 1}, at ${point.map((each) => `${Math.round(each * 100)}%`).join(" and ")}`,
        onkeydown: (event) => onPointKey(event, shape, index),
      }),
    );
    const middle = [0, 1].map(
      (axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length,
    );
    const [[x0, y0], [x1, y1]] = points;
    const along = Math.atan2((y1 - y0) * image.naturalHeight, (x1 - x0) * image.naturalWidth);
    const arrow =
      shape.kind === "lines" && h("span.forward", { style: { rotate: `${along}rad` } }, "↓");
    const attributes = { style: at(middle), "data-key": keyOf(shape), "aria-hidden": true };
    return [h("span.caption", attributes, arrow, shape.name), handles];
  }

  function row(shape) {
    function oninput({ target }) {
      shape.name = target.value.trim();
      const isTaken = shapes.some((other) => other !== shape && other.name === shape.name);
      target.setCustomValidity(isTaken ? "Another line or zone has this name." : "");
      draw();
    }
    const { noun } = KINDS[shape.kind];
    const remove = () => (shapes.splice(shapes.indexOf(shape), 1), update());
    const turn = () => (shape.points.reverse(), update());
    const tool = (text, onclick) =>
      pressed(text, onclick, { class: "plain", "aria-label": `${text}: ${shape.name}` });
    return h(
      "li.buttons.field",
      { "data-key": keyOf(shape) },
      h("input", {
        required: true,
        value: shape.name,
        "aria-label": `Name of the ${noun}`,
        oninput,
      }),
      noun === "line"
        ? tool("Reverse", turn)
        : !board.hidden && tool("Add a point", () => split(shape, shape.points.length - 1)),
      tool("Remove", remove),
    );
  }

  function draw() {
    patch(names, shapes.map(row));
    const choose = (kind) => () => ((tool = kind), draw());
    patch(
      tools,
      Object.keys(KINDS).map((kind) =>
        pressed(`Drag ${kind}`, choose(kind), { "aria-pressed": kind === tool }),
      ),
    );
    if (board.hidden) return;
    const outline = (shape) =>
      svg(shape.kind === "zones" ? "polygon" : "polyline", { points: shares(shape).join(" ") });
    outlines.replaceChildren(...shapes.map(outline));
    patch(marks, shapes.map(marksOf));
  }

  board.addEventListener("pointerdown", (down) => {
    if (down.button) return;
    const place = ({ clientX, clientY }) => {
      const { left, top, width, height } = image.getBoundingClientRect();
      return [within((clientX - left) / width), within((clientY - top) / height)];
    };
    const [key, index] = down.target.closest(".point")?.dataset.key.split(" ").map(Number) ?? [];
    const start = place(down);
    let shape = shapes.find((each) => key && each.key === key);
    board.setPointerCapture(down.pointerId);
    board.onpointermove = (event) => {
      const end = place(event);
      if (key) move(shape, index, end);
      else if (shape || Math.hypot(end[0] - start[0], end[1] - start[1]) > SHORTEST) {
        shape ??= add(tool, []);
        shape.points =
          tool === "lines" ? [start, end] : [start, [end[0], start[1]], end, [start[0], end[1]]];
      }
      draw();
    };
    board.onlostpointercapture = () => {
      board.onpointermove = null;
      changed();
    };
  });

  async function load() {
    fill(caption, "Loading a frame…");
    try {
      const frame = await post("drafts/frame", { job: jobOf() });
      image.src = frame.image;
      await image.decode();
      image.alt = `The first frame of ${fileName(frame.source)}`;
      board.hidden = controls.hidden = false;
    } finally {
      fill(caption, !board.hidden && HELP);
    }
    draw();
  }

  const adding = (kind) =>
    pressed(`Add a ${KINDS[kind].noun}`, () => update(add(kind, KINDS[kind].usual), 0));
  const controls = h("div.buttons", { hidden: true }, tools, Object.keys(KINDS).map(adding));
  const showFrame = () => problems.run(load);
  const title = h(
    "div.buttons",
    h("h3", "Lines and zones"),
    pressed("Show the first frame", showFrame),
  );
  const ofKind = (kind) => {
    const own = shapes.filter((shape) => shape.kind === kind);
    return own.length
      ? Object.fromEntries(own.map(({ name, points }) => [name, points]))
      : undefined;
  };
  draw();
  return {
    element: h("div.regions", title, problems.element, controls, board, caption, names),
    value: () => ({ lines: ofKind("lines"), zones: ofKind("zones") }),
    showFrame,
  };
}
