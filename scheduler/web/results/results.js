// A job's results tab: the filters, the gallery, and the item that the address opens.

import { resultFilter } from "../core/address.js";
import { query } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { successive } from "../core/live.js";
import { stylesheet } from "../core/loading.js";
import { filters } from "./filters.js";
import { gallery } from "./gallery.js";
import { itemViewer } from "./item.js";
import { countMatches } from "./matches.js";

stylesheet(import.meta.url);

export function show(panel, context, signal) {
  const side = filters(context, signal);
  const place = h("section", { "aria-label": "Gallery" });
  const nextSignal = successive(signal);
  let filter;
  let items;
  const viewer = itemViewer(context, () => items, signal);
  fill(panel, h("div.results", side.element, place), viewer.element);

  return {
    rows: resultFilter,
    follow() {
      if (query(resultFilter()) !== filter) {
        filter = query(resultFilter());
        const current = nextSignal();
        items = gallery(place, context, viewer.drawSteps, current);
        side.counted(null);
        countMatches(
          context,
          (found) => [side, items].forEach((part) => part.counted(found)),
          current,
        );
      }
      side.follow();
      viewer.follow();
    },
    refresh() {
      side.refresh();
      items.refresh();
    },
  };
}
