// The masks, polygons and key points of a row's detections, on one canvas.

import { h } from "../core/dom.js";
import { PERSON } from "../tables.js";

const LONGEST = 2048;

/** Nothing where there are only boxes. `size` is the longest side of the picture under it. */
export function shapes(row, detections, size, colorFor) {
  if (!detections.some((one) => one.mask || one.polygon || one.keypoints)) return null;
  const side = Math.min(size || LONGEST, LONGEST);
  const zoom = side / Math.max(row.width, row.height);
  const [width, height] = [row.width, row.height].map((length) => Math.ceil(length * zoom));
  const canvas = h("canvas.overlay", { width, height });
  const pen = canvas.getContext("2d");
  pen.scale(width / row.width, height / row.height);
  pen.lineWidth = Math.max(2, side / 400) / zoom;
  for (const detection of detections) {
    const { label, box, mask, polygon, keypoints } = detection;
    pen.fillStyle = pen.strokeStyle = colorFor(detection);
    if (mask) shade(pen, mask);
    pen.beginPath();
    for (const [x, y] of polygon ?? []) pen.lineTo(x, y);
    pen.closePath();
    pen.stroke();
    if (label === "person" && keypoints?.length === PERSON.points) drawLimbs(pen, keypoints);
    const radius = Math.min(1.5 * pen.lineWidth, Math.max(box[2], box[3]) / 20);
    for (const [x, y, score] of keypoints ?? []) {
      pen.beginPath();
      if (score >= PERSON.seen) pen.arc(x, y, radius, 0, 2 * Math.PI);
      pen.fill();
    }
  }
  return canvas;
}

function drawLimbs(pen, keypoints) {
  for (const ends of PERSON.limbs.map((limb) => limb.map((index) => keypoints[index]))) {
    pen.beginPath();
    for (const [x, y, score] of ends) if (score >= PERSON.seen) pen.lineTo(x, y);
    pen.stroke();
  }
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
