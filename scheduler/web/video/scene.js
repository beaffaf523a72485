// The lines, zones and trails of a frame, on one canvas.

import { h } from "../core/dom.js";
import { colorFor, matches } from "../results/picture.js";

const COLORS = ["#ffdd00", "#00e5ff", "#ff80df", "#8cff5a"];
const DENSITY = 1.6; // Pixels of the canvas for each of the page, which all sizes below are in.
const LIT_SECONDS = 0.4;

export const placeColor = (index) => COLORS[index % COLORS.length];

/** `recent` has the rows that leave a trail, and last the one that is shown in this `space`. */
export function scene(recent, places, space) {
  const row = recent.at(-1);
  const zoom = DENSITY * Math.min(space.clientWidth / row.width, space.clientHeight / row.height);
  const [width, height] = [row.width, row.height].map((length) => Math.ceil(length * zoom));
  const canvas = h("canvas.overlay.scene", { width, height });
  const pen = canvas.getContext("2d");
  Object.assign(pen, {
    lineJoin: "round",
    lineCap: "round",
    font: "600 20px system-ui, sans-serif",
  });
  const scaled = (points) => points.map(([x, y]) => [x * zoom, y * zoom]);
  const lately = recent.filter(({ time }) => row.time - time < LIT_SECONDS);
  const lit = new Set(lately.flatMap(({ events = [] }) => events.map(({ name }) => name)));
  places.forEach(({ name, points }, index) =>
    drawPlace(pen, name, scaled(points), placeColor(index), lit.has(name)),
  );
  const low = places[0]?.anchor === "bottom" ? 1 : 0.5;
  for (const shown of row.detections.filter((one) => one.track && matches(one))) {
    const boxes = recent.flatMap(({ detections }) =>
      detections.filter(({ track }) => track === shown.track),
    );
    trace(pen, scaled(boxes.map(({ box: [x, y, w, tall] }) => [x + w / 2, y + tall * low])));
    stroke(pen, colorFor(shown), 3);
  }
  return canvas;
}

function trace(pen, points) {
  pen.beginPath();
  for (const [x, y] of points) pen.lineTo(x, y);
}

function stroke(pen, strokeStyle, lineWidth) {
  Object.assign(pen, { strokeStyle, lineWidth }).stroke();
}

function drawPlace(pen, name, points, color, isLit) {
  const { width, height } = pen.canvas;
  const within = ([x, y]) => [Math.min(Math.max(x, 0), width), Math.min(Math.max(y, 0), height)];
  trace(pen, points);
  if (points.length > 2) {
    pen.closePath();
    pen.fillStyle = `${color}${isLit ? "5a" : "28"}`;
    pen.fill();
  }
  stroke(pen, "#000a", isLit ? 10 : 6);
  stroke(pen, color, isLit ? 8 : 4);
  pen.fillStyle = color;
  if (points.length === 2) drawArrow(pen, points, points.map(within));
  const [x, y] = within(points[0]);
  const wide = Math.min(pen.measureText(name).width, width / 3) + 12;
  const [left, top] = [Math.min(x, width - wide), Math.max(y - 28, 0)];
  pen.fillRect(left, top, wide, 28);
  pen.fillStyle = "#000";
  pen.fillText(name, left + 6, top + 21, wide - 12);
}

/** It points forward: to the right hand of someone who walks along the line. */
function drawArrow(pen, [[x1, y1], [x2, y2]], [start, end]) {
  const size = 14 / Math.hypot(x2 - x1, y2 - y1);
  const [dx, dy] = [(x2 - x1) * size, (y2 - y1) * size];
  const [x, y] = [(start[0] + end[0]) / 2, (start[1] + end[1]) / 2];
  trace(pen, [
    [x - dx, y - dy],
    [x - 2 * dy, y + 2 * dx],
    [x + dx, y + dy],
  ]);
  stroke(pen, "#000a", 2);
  pen.fill();
}
