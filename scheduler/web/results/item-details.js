// What a row says: detections, outputs, its manifest's columns and how it was made.

import { getBlob, route } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { number, position, score } from "../core/format.js";
import { attempt, facts, fault } from "../core/parts.js";
import { colorFor, loadImage, matches } from "./picture.js";

const MOST_DETECTIONS = 100;
const MOST_IMAGES = 24;
const SHORT = 240;

export function details(row, signal) {
  const section = (title, record, show, kind) => {
    const pairs = Object.entries(record ?? {}).map(([name, value]) => [name, show(value)]);
    return pairs.length > 0 && [h("h3", title), facts(pairs, kind)];
  };
  return [
    fault(row.error),
    row.width &&
      h(
        "p.quiet",
        [`${row.width} × ${row.height} pixels`, position(row)].filter(Boolean).join(" · "),
      ),
    row.detections.length > 0 && [h("h3", "Detections"), detections(row.detections)],
    section("Outputs", row.outputs, (value) => output(value, signal)),
    section("Manifest columns", row.columns, nested, "facts.pairs"),
    section("Metadata", row.metadata, nested, "facts.pairs"),
  ];
}

function detections(all) {
  const entry = (detection) =>
    h(
      matches(detection) ? "li" : "li.quiet",
      h("span.swatch", {
        style: { background: matches(detection) ? colorFor(detection) : "none" },
      }),
      h("span.label", detection.label || "No label", detection.track && ` #${detection.track}`),
      detection.box &&
        h("code.quiet", { title: "x, y, width, height" }, detection.box.map(Math.round).join(", ")),
      h("span", score(detection.score)),
    );
  const rest = all.length - MOST_DETECTIONS;
  return h(
    "ul.detections",
    all.slice(0, MOST_DETECTIONS).map(entry),
    rest > 0 && h("li.quiet", `and ${number(rest)} more`),
  );
}

/** A value on one line, with fractions cut to five digits. */
function brief(value) {
  if (Array.isArray(value)) return `[${value.map(brief).join(", ")}]`;
  if (typeof value === "number" && !Number.isInteger(value))
    return String(Number(value > 0.1 && value < 1 ? score(value, 5) : value.toPrecision(5)));
  if (value?.constructor !== Object) return JSON.stringify(value);
  return `{${Object.entries(value)
    .map(([name, part]) => `${name}: ${brief(part)}`)
    .join(", ")}}`;
}

function plain(value) {
  const text = typeof value === "string" ? value : brief(value);
  if (text.length <= SHORT) return h("code", text);
  const opening = `${Array.isArray(value) ? `${number(value.length)} values: ` : ""}${text.slice(0, 60)}…`;
  return h("details", h("summary", h("code", opening)), h("code", text));
}

function nested(value) {
  if (value?.constructor !== Object || !Object.keys(value).length) return plain(value);
  return facts(
    Object.entries(value).map(([name, part]) => [name, nested(part)]),
    "facts.pairs",
  );
}

const isArtifact = (value) => typeof value?.artifact === "string" && Array.isArray(value.shape);

function output(value, signal) {
  const parts = [value?.planes ?? value].flat();
  if (!parts.length || !parts.every(isArtifact)) return plain(value);
  const rest = parts.length - MOST_IMAGES;
  return h(
    "div.artifacts",
    parts.slice(0, MOST_IMAGES).map((part) => artifact(part, signal)),
    rest > 0 && h("p.quiet", `and ${number(rest)} more`),
  );
}

function artifact({ artifact: location, shape, dtype }, signal) {
  const name = location.split("/").at(-1);
  const path = route("artifacts", name);
  const save = () =>
    attempt(async () => {
      const href = URL.createObjectURL(await getBlob(path, {}));
      h("a", { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    });
  const preview = h("div");
  if (name.endsWith(".png")) {
    const image = h("img", { alt: "The output as an image" });
    loadImage(image, path, {}, signal).then(
      () => fill(preview, image),
      (problem) => fill(preview, h("p.quiet.small", problem.message)),
    );
  }
  const caption = h("code.quiet", `${shape.join(" × ")} ${dtype}`);
  return h(
    "figure",
    preview,
    h("figcaption", caption, h("button.plain", { type: "button", onclick: save }, "Download")),
  );
}
