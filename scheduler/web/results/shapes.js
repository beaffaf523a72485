// The masks, polygons and key points of a row's detections, on one canvas.

import { h } from "../core/dom.js";

const SEEN = 0.5; // A key point with a lower score is hidden.
const LONGEST = 2048;

/** Nothing where there are only boxes. `size` is the longest side of the picture under it. */
export function shapes(row, detections, size, colorOf) {
  if (!detections.some((one) => one.mask || one.polygon || one.keypoints)) return null;
  const side = Math.min(size || LONGEST, LONGEST);
  const zoom = side / Math.max(row.width, row.height);
  const [width, height] = [row.width, row.height].map((length) => Math.ceil(length * zoom));
  const canvas = h("canvas.overlay", { width, height });
  const pen = canvas.getContext("2d");
  pen.scale(width / row.width, height / row.height);
  pen.lineWidth = Math.max(2, side / 400) / zoom;
  for (const { label, box, mask, polygon, keypoints } of detections) {
    pen.fillStyle = pen.strokeStyle = colorOf(label);
    if (mask) shade(pen, mask);
    pen.beginPath();
    for (const [x, y] of polygon ?? []) pen.lineTo(x, y);
    pen.closePath();
    pen.stroke();
    const radius = Math.min(1.5 * pen.lineWidth, Math.max(box[2], box[3]) / 20);
    for (const [x, y, score] of keypoints ?? []) {
      pen.beginPath();
      if (score >= SEEN) pen.arc(x, y, radius, 0, 2 * Math.PI);
      pen.fill();
    }
  }
  return canvas;
}

function shade(pen, { size: [height, width], counts }) {
  pen.beginPath();
  let at = 0;
  runs(counts).forEach((run, index) => {
    const end = Math.min(at + Math.max(run, 0), width * height);
    while (index % 2 && at < end) {
      const length = Math.min(end - at, height - (at % height));
      pen.rect(Math.floor(at / height), at % height, 1, length);
      at += length;
    }
    at = end;
  });
  pen.globalAlpha = 0.5;
  pen.fill();
  pen.globalAlpha = 1;
}

/** COCO's text: five bits a character, and from the fourth run on, differences. */
function runs(counts) {
  const found = [];
  let [number, unit] = [0, 1];
  for (const character of counts) {
    const code = character.charCodeAt(0) - 48;
    number += (code & 31) * unit;
    unit *= 32;
    if (code & 32) continue;
    found.push(number - (code & 16 ? unit : 0) + (found.length > 2 ? found.at(-2) : 0));
    [number, unit] = [0, 1];
  }
  return found;
}
