// Lays a source over its new version, up to an edge that the user moves.

import { h } from "../core/dom.js";
import { stylesheet } from "../core/loading.js";

stylesheet(import.meta.url);

let share = 50; // It stays from item to item.

/** What to put into a picture's frame. `before` is the source's image. */
export function comparison(before) {
  const element = h("span.comparison", { style: { "--share": `${share}%` } });
  const edge = h("input", {
    type: "range",
    value: share,
    "aria-label": "How much of the source shows",
    oninput: () => element.style.setProperty("--share", `${(share = edge.valueAsNumber)}%`),
    // The arrows move the edge here, and not to another item.
    onkeydown: (event) => event.key.startsWith("Arrow") && event.stopPropagation(),
  });
  const side = (name) => h(`span.side.${name.toLowerCase()}`, h("span", name));
  element.append(before, side("Before"), side("After"), edge, h("span.edge"));
  return element;
}
