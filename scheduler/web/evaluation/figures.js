// The names of an evaluation's figures, and how they are written.

import { h } from "../core/dom.js";
import { capital } from "../core/format.js";

const WORDS = ["accuracy", "precision", "recall"];
const SIZES = { ap_small: "AP small", ap_medium: "AP medium", ap_large: "AP large" };

export function titleOf(name) {
  if (name.startsWith("mask_")) return `Mask ${titleOf(name.slice(5))}`;
  return SIZES[name] ?? (WORDS.includes(name) ? capital(name) : name.toUpperCase());
}

/** A figure of an evaluation or of a class, or null. */
export const valueOf = (figures, name) =>
  (name.startsWith("mask_") ? figures.masks?.[name.slice(5)] : figures[name]) ?? null;

export const fraction = (value) => (value === null ? "–" : value.toFixed(3));

/** A difference of two figures, of which more is better. */
export function change(by) {
  if (!by) return h("span.quiet", "0");
  return h(by > 0 ? "span.gain" : "span.failed", by > 0 ? "+" : "−", Math.abs(by).toFixed(3));
}

/** A table that stays one in a narrow window, where it scrolls. */
export const grid = (name, headings, rows) =>
  h(
    "div.sheet.grid",
    { role: "region", "aria-label": name, tabindex: 0 },
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          headings.map((text) => h("th", { scope: "col" }, text)),
        ),
      ),
      h("tbody", rows),
    ),
  );
