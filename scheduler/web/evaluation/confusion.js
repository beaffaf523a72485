// The confusion matrix, each of whose cells leads to its items.

import { changed, here } from "../core/address.js";
import { h } from "../core/dom.js";
import { number } from "../core/format.js";
import { grid } from "./figures.js";

const MOST = 20; // Classes on a side.
const NOTHING = "(nothing)";

export const NO_CHOICE = { class: null, true: null, found: null };

export function cellTitle(truth, found) {
  if (!truth) return `${found} where there was nothing`;
  if (!found) return `${truth} that was missed`;
  return truth === found ? `${truth} that was right` : `${truth} taken for ${found}`;
}

/** Of many classes, it has the chosen one, those confused with it, and then the most confused. */
export function matrix(report) {
  const address = here();
  const key = (truth, found) => JSON.stringify([truth, found]);
  const counts = new Map(report.confusion.map((c) => [key(c.truth, c.found), c.count]));
  const totals = new Map(report.by_class.map(({ label, count }) => [label, count]));
  const wrong = report.confusion.filter(({ truth, found }) => truth !== found);
  const chosen = [address.class, address.true, address.found].filter((name) => totals.has(name));
  const near = wrong.filter(({ truth, found }) => [truth, found].includes(address.class));
  const mixed = wrong.filter(({ truth, found }) => truth && found);
  const cells = [...near, ...wrong.slice(0, MOST / 2), ...mixed, ...wrong];
  const named = cells.flatMap(({ truth, found }) => [truth, found]).filter(Boolean);
  const kept = new Set([...new Set([...chosen, ...named, ...totals.keys()])].slice(0, MOST));
  const labels = [...totals.keys()].filter((label) => kept.has(label));
  const side = (name) => (wrong.some((cell) => cell[name] === null) ? [null] : []);
  const columns = [...side("found"), ...labels];
  const rows = [...side("truth"), ...labels.filter((label) => totals.get(label))];

  function cell(truth, found) {
    const count = counts.get(key(truth, found));
    if (!count) return h("td");
    const share = Math.min(1, count / (totals.get(truth ?? found) || count));
    const isCurrent = (address.true ?? null) === truth && (address.found ?? null) === found;
    const attributes = {
      href: changed({ ...NO_CHOICE, true: truth, found }),
      title: cellTitle(truth, found),
      "aria-label": `${cellTitle(truth, found)}: ${number(count)}`,
      "aria-current": isCurrent ? "true" : null,
      style: { "--share": `${Math.round(10 + 30 * share)}%` },
    };
    return h("td", h(truth === found ? "a.right" : "a", attributes, number(count)));
  }

  const name = (label) => h("span", { title: label }, label ?? NOTHING);
  const table = grid(
    "Confusion matrix",
    ["True ↓ Found →", ...columns.map(name)],
    rows.map((truth) =>
      h(
        "tr",
        h("th", { scope: "row" }, name(truth)),
        columns.map((found) => cell(truth, found)),
      ),
    ),
  );
  table.classList.add("matrix");
  const rest = `${labels.length} of ${number(totals.size)} classes. Choose a class to bring it in.`;
  return [table, totals.size > labels.length && h("p.quiet.small", rest)];
}
