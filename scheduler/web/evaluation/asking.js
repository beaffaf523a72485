// Asks for something that may take long, and shows the wait or the refusal in its place.

import { Problem, get } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { capital } from "../core/format.js";
import { fault } from "../core/parts.js";

/** Calls `show` with the answer. It does not ask again by itself, since each try is much work. */
export async function load(place, [path, parameters], signal, waiting, show) {
  fill(place, h("p.loading", { role: "status" }, waiting));
  try {
    show(await get(path, parameters, signal, { patient: true }));
  } catch (error) {
    if (signal.aborted) return;
    if (!(error instanceof Problem)) throw error;
    const onclick = () => load(place, [path, parameters], signal, waiting, show);
    fill(
      place,
      h("div", { role: "alert" }, fault(capital(error.message))),
      h("button", { type: "button", onclick }, "Try again"),
    );
  }
}

/** A list that grows by a page at each click. `next(offset)` adds one, and says if more are left. */
export function paged(list, next) {
  const more = h("button", { type: "button", onclick: step }, "Show more");
  let busy = false;
  async function step() {
    if (busy) return;
    busy = true;
    const first = list.children.length;
    const hadFocus = document.activeElement === more;
    try {
      more.hidden = !(await next(first));
    } finally {
      busy = false;
    }
    if (hadFocus) list.children[first]?.querySelector("a, button")?.focus({ preventScroll: true });
  }
  more.hidden = true;
  step();
  return [list, h("div.pager", more)];
}
