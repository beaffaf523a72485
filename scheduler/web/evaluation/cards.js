// An item's picture with its hits, misses and false alarms drawn on it, and said in words.

import { link } from "../core/address.js";
import { fill, h } from "../core/dom.js";
import { capital, fileName, score as shown } from "../core/format.js";
import { stylesheet } from "../core/loading.js";
import { picture } from "../results/picture.js";

stylesheet(import.meta.url);

const [SMALL, LARGE] = [640, 1600];
const MOST_BOXES = 300; // Of each kind.
const MOST_TAGS = 4; // On a small picture, more would hide it.
const KINDS = { misses: "Missed", false_alarms: "False alarm", hits: "Right" };

export const legend = () =>
  h(
    "ul.scored-legend.small",
    Object.entries(KINDS).map(([kind, text]) => h("li", h(`span.mark.${kind}`), text)),
  );

/** The name of an item, which leads to its row. */
export const itemLink = (job, { source, frame }) =>
  h(
    "a.name.clipped",
    { href: link({ job, item: source, frame }), title: source },
    fileName(source),
    frame > 0 && ` · frame ${frame}`,
  );

/** A picture that a click enlarges. `draw(size)` gives what `picture` does. */
export function zoomable(name, draw) {
  const element = h("button.zoom", { type: "button", "aria-label": `Enlarge ${name}`, onclick });
  function show(large) {
    const drawn = draw(large ? LARGE : SMALL);
    element.setAttribute("aria-pressed", large);
    fill(element, drawn.element);
    drawn.load();
  }
  function onclick() {
    show(element.getAttribute("aria-pressed") !== "true");
    element.scrollIntoView({ block: "nearest" });
  }
  show(false);
  return element;
}

/** `isChosen(kind, mark)` tells which marks to bring out. The others are dimmed. */
export function scoredPicture(context, item, signal, isChosen = () => true) {
  const row = { ...item, detections: [], time: null, outputs: {} };
  const marks = Object.keys(KINDS).flatMap((kind) =>
    item[kind]
      .filter(({ box }) => box)
      .slice(0, MOST_BOXES)
      .map((mark) => ({ ...mark, kind, chosen: isChosen(kind, mark) })),
  );
  const named = marks.filter(({ kind, chosen }) => chosen && kind !== "hits");
  function draw(size) {
    const drawn = picture(context, row, size, signal);
    const tagged = (mark) => size === LARGE || (named.length <= MOST_TAGS && named.includes(mark));
    const boxes = marks.map((mark) => box(item, mark, mark.chosen && tagged(mark)));
    drawn.element.querySelector(".overlay")?.append(...boxes);
    return drawn;
  }
  return [zoomable(fileName(item.source), draw), words(item)];
}

function box(item, { box: [x, y, width, height], kind, label, score, chosen }, tagged) {
  const share = (part, whole) => `${(100 * part) / whole}%`;
  const style = {
    left: share(x, item.width),
    top: share(y, item.height),
    width: share(width, item.width),
    height: share(height, item.height),
  };
  const text = score === null ? label : `${label} ${shown(score)}`;
  return h(
    `span.mark.${kind}`,
    { style, "data-dimmed": !chosen, "data-right": x > item.width * 0.6 },
    tagged && h("span", text),
  );
}

function listed(marks) {
  const counts = new Map();
  for (const { label } of marks) counts.set(label, (counts.get(label) ?? 0) + 1);
  return [...counts].map(([label, count]) => (count > 1 ? `${label} ×${count}` : label)).join(", ");
}

function words(item) {
  const [miss] = item.misses;
  const said = Object.entries(KINDS)
    .filter(([kind]) => item[kind].length)
    .map(([kind, text]) => [`${text}: `, listed(item[kind])]);
  const isWhole = miss && !miss.box && miss.confused_with;
  const lines = isWhole
    ? [
        ["Is: ", miss.label],
        ["Taken for: ", miss.confused_with],
      ]
    : said;
  return h(
    "div.small.words",
    item.error && h("p.failed", capital(item.error.split(`${item.source}: `).at(-1))),
    lines.map(([name, text]) => h("p", h("span.quiet", name), text)),
  );
}
