// A row's picture, with its masks and boxes laid over it.

import { resultFilter } from "../core/address.js";
import { Problem, getBlob } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { capital, score as scoreText } from "../core/format.js";
import { stylesheet } from "../core/loading.js";
import { PALETTE as INKS } from "../tables.js";
import { comparison } from "./compare.js";
import { shapes } from "./shapes.js";

stylesheet(import.meta.url);

const PALETTE = Object.keys(INKS);
const MOST_BOXES = 500;
const MOST_TAGS = 8; // On a thumbnail, more would hide the picture.
// A browser opens six connections to a host, and the rest of the page needs some.
const AT_ONCE = 4;
const RETRY_MS = 3000;

const colors = new Map();
export const forgetColors = () => colors.clear();

/** A label's colour comes from its name, unless another has taken that one and some are free. */
export function colorOf(label) {
  if (!colors.has(label)) {
    const letters = [...(label ?? "")];
    const own =
      letters.reduce((sum, c) => (sum * 31 + c.codePointAt(0)) % 9973, 0) % PALETTE.length;
    const choices = [...PALETTE.slice(own), ...PALETTE.slice(0, own)];
    const taken = new Set(colors.values());
    colors.set(label, choices.find((color) => !taken.has(color)) ?? choices[0]);
  }
  return colors.get(label);
}

/** A detection has the colour of its track, or else of its label. */
export const colorFor = ({ label, track }) =>
  track ? PALETTE[track % PALETTE.length] : colorOf(label);

/** The name of the output that is a new version of the source, if the job has one. */
export const pictureOutput = ({ roles }) =>
  Object.keys(roles).find((name) => roles[name] === "picture");

export const describe = ({ label, score }) => [label, scoreText(score)].filter(Boolean).join(" ");

/** Whether a detection is one that the filter asks for. */
export function matches({ label, score }) {
  const filter = resultFilter();
  const named = !filter.label.length || filter.label.includes(label);
  return named && (!filter.min_score || (score !== null && score >= Number(filter.min_score)));
}

const waiting = [];
let free = AT_ONCE;

/** The latest wish comes first: it is where the user has scrolled to. */
function admit() {
  for (; free && waiting.length; free -= 1) waiting.pop()();
}

/** Load a picture into an img, with the token that a plain `src` could not send. */
export async function loadImage(image, path, parameters, signal) {
  await new Promise((resolve) => {
    waiting.push(resolve);
    queueMicrotask(admit);
  });
  try {
    image.src = URL.createObjectURL(await getBlob(path, parameters, signal));
    signal.addEventListener("abort", () => URL.revokeObjectURL(image.src));
  } finally {
    free += 1;
    admit();
  }
  await image.decode().catch(() => Promise.reject(new Problem(415, "The browser cannot show it.")));
}

/**
 * The element, and a function that fetches its pictures. `size` is their longest side. A new version
 * is shown in the place of its source, unless it `compares` the two or is asked for the one `before`.
 * The box of `track` stands out.
 */
export function picture(context, row, size, signal, { compares, before, track } = {}) {
  const element = h("span.stage");
  const absent = (title, reason) =>
    fill(element, h("span.absent", h("strong", title), h("span", reason)));
  if (!row.width || row.frame < 0) {
    absent("Could not be read", capital(row.error?.split(`${row.source}: `).at(-1) ?? ""));
    return { element, load: async () => {} };
  }
  const output = before ? undefined : pictureOutput(context.job);
  if (output && !row.outputs?.[output] && !compares) {
    // The source would pass for it, and may show what was to be hidden.
    absent("No new version", capital(row.error?.split(`${row.source}: `).at(-1) ?? ""));
    return { element, load: async () => {} };
  }
  const version = row.outputs?.[output] ? output : null;
  const image = h("img", { alt: "" });
  const kept = row.detections
    .filter((detection) => detection.box && matches(detection))
    .slice(0, MOST_BOXES);
  const drawn = [shapes(row, kept, size, colorFor), boxes(row, kept, track)];
  const overlay = h("span.overlay", { "aria-hidden": true }, drawn);
  const frame = h("span.frame", { style: { "--ratio": row.width / row.height } }, image, overlay);
  const which = { source: row.source, frame: row.frame, size };
  const masks = Object.keys(context.job.roles).filter(
    (name) => context.job.roles[name] === "mask" && row.outputs?.[name],
  );
  element.append(frame);

  async function load() {
    try {
      await loadImage(image, context.path("picture"), { ...which, output: version }, signal);
      // Where a video's pixels are not square, its picture has other proportions than its row.
      if (row.time !== null && !version)
        frame.style.setProperty("--ratio", image.naturalWidth / image.naturalHeight);
      frame.classList.add("ready");
      if (compares && output) await compare();
      for (const output of masks) {
        const mask = h("img.mask", { alt: "" });
        await loadImage(mask, context.path("mask"), { ...which, output }, signal);
        overlay.prepend(mask);
      }
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Problem)) throw error;
      if (!frame.classList.contains("ready")) {
        if (error.passing && error.status !== 500) setTimeout(load, RETRY_MS);
        else absent("No picture", capital(error.message));
      } else element.append(h("span.lack", { title: error.message }, "No mask"));
    }
  }

  async function compare() {
    if (!version) return element.append(h("span.lack", "No new version: this is the source"));
    const source = h("img", { alt: "" });
    try {
      await loadImage(source, context.path("picture"), which, signal);
      image.after(comparison(source));
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      element.append(h("span.lack", { title: error.message }, "No source to compare with"));
    }
  }
  return { element, load };
}

function boxes(row, kept, marked) {
  const share = (part, whole) => `${(100 * part) / whole}%`;
  return kept.map((detection) => {
    const [x, y, width, height] = detection.box;
    const style = {
      left: share(x, row.width),
      top: share(y, row.height),
      width: share(width, row.width),
      height: share(height, row.height),
      "--color": colorFor(detection),
      "--ink-on-color": INKS[colorFor(detection)],
      ...(detection.polygon && { "border-color": "transparent", "box-shadow": "none" }),
      ...(marked &&
        detection.track === marked && { "box-shadow": "0 0 0 3px #fff, 0 0 0 200vmax #0005" }),
    };
    // A tag moves where the picture's edge would cut it.
    const tag = [
      "span.tag",
      y < row.height * 0.1 && "inside",
      x > row.width * 0.66 && "right",
      kept.length > MOST_TAGS && "crowded",
    ];
    const { label, score, track } = detection;
    const words = [
      label && h("span", label),
      track
        ? h("span", label && " ", `#${track}`)
        : score !== null && h("span.score", label && " ", scoreText(score)),
    ];
    return h("span.box", { style }, describe(detection) && h(tag.filter(Boolean).join("."), words));
  });
}
