// The list of a video's events, each of which leads to its frame.

import { get } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { clock, duration } from "../core/format.js";
import { poll } from "../core/live.js";
import { trouble } from "../core/parts.js";

const ROWS = 200;
const VERBS = { forward: "forward at", backward: "backward at", enter: "entered", leave: "left" };

/** It holds one page, which follows the frame that is shown. `onLoad` is given each page's events. */
export function eventList(context, source, jump, onLoad, signal) {
  const list = h("ul");
  const pager = h("div.pager");
  const element = h("div.events", list, pager);
  let [from, page, frame] = [0, null, 0];
  const earlier = []; // Where the pages before this one start.

  const load = poll(
    signal,
    async () => {
      page = await get(
        context.path("clip", "events"),
        { source, frame: from, limit: ROWS },
        signal,
      );
      draw();
      onLoad(page.events);
    },
    (problem) => patch(element, trouble(problem)),
  );

  function turnTo(start) {
    if (start > from) earlier.push(from);
    while (earlier.at(-1) >= start) earlier.pop();
    [from, page] = [start, null];
    load();
  }

  function draw() {
    const entry = (event) =>
      h(
        "li",
        h(
          "button.plain",
          { type: "button", "data-frame": event.frame, onclick: () => jump(event) },
          h("span.quiet", clock(event.time)),
          h(
            "span",
            ` ${event.label ?? "track"} #${event.track} ${VERBS[event.kind]} ${event.name}`,
          ),
          event.dwell !== null && h("span.quiet", ` ${duration(event.dwell)}`),
        ),
      );
    const none = h(
      "li.quiet",
      from ? "No later events." : "Nothing crossed a line or entered a zone.",
    );
    patch(list, page.events.length ? page.events.map(entry) : none);
    const next = page.next_frame;
    patch(
      pager,
      from > 0 &&
        h("button", { type: "button", onclick: () => turnTo(earlier.at(-1) ?? 0) }, "Earlier"),
      next !== null && h("button", { type: "button", onclick: () => turnTo(next) }, "Later"),
    );
    mark();
  }

  /** The latest event so far is marked, and kept in sight within the list alone. */
  function mark() {
    const latest = [...list.querySelectorAll("button")].findLast(
      (one) => one.dataset.frame <= frame,
    );
    const marked = list.querySelector("[aria-current]");
    if (latest === marked) return;
    marked?.removeAttribute("aria-current");
    latest?.setAttribute("aria-current", true);
    const top = latest?.offsetTop - element.scrollTop;
    if (top < 0 || top > element.clientHeight - 40)
      element.scrollTop += top - element.clientHeight / 2;
  }

  return {
    element,
    follow(shown) {
      frame = shown;
      if (page && (frame < from || frame >= (page.next_frame ?? Infinity))) turnTo(frame);
      else mark();
    },
  };
}
