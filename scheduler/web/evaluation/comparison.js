// A job's compare tab: it and another side by side, against a truth or against each other.

import { here, link } from "../core/address.js";
import { Problem, get, query, route } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { capital, counted, fileName, number } from "../core/format.js";
import { successive } from "../core/live.js";
import { empty, facts, fault, note } from "../core/parts.js";
import { isActive } from "../jobs/progress.js";
import { describe, picture } from "../results/picture.js";
import { load, paged } from "./asking.js";
import { itemLink, legend, scoredPicture, zoomable } from "./cards.js";
import { change, fraction, grid, titleOf, valueOf } from "./figures.js";
import { field, scoring, truthForm } from "./truth-form.js";

const [PAGE, MOST_ITEMS, MOST_CHANGES] = [6, 300, 6];
const SIDES = ["a", "b"];
const KINDS = { only_a: "Only in A", only_b: "Only in B" };
const kindOf = (kind) => KINDS[kind] ?? capital(kind);

export function show(panel, context, signal) {
  const place = h("div");
  const other = h("select", { name: "other", required: true });
  const nextSignal = successive(signal);
  let asked;
  let latest = [];
  const first = field("Compare this job, A, with B", other);
  const form = truthForm("Compare", { first, optional: true, again: () => (asked = null) });
  fill(panel, h("div.scored", form.element, place));

  /** The job that a link names may be older than those that are offered. */
  function offer(chosen) {
    const named = latest.map(({ id, name }) => [id, `${name} · ${id}`]);
    const extra = chosen && !latest.some(({ id }) => id === chosen) ? [[chosen, chosen]] : [];
    const options = [["", "Choose a job"], ...extra, ...named];
    fill(
      other,
      options.map(([value, text]) => h("option", { value }, text)),
    );
    other.value = chosen ?? "";
  }

  get("jobs", { limit: 200, state: ["succeeded", "cancelled"] }, signal).then(
    (jobs) => {
      latest = jobs.filter(({ id, counts }) => id !== context.job.id && counts.ok);
      offer(other.value);
    },
    (error) => signal.aborted || form.element.append(fault(capital(error.message))),
  );

  function follow() {
    const { other: id, truth } = here();
    const wanted = `${isActive(context.job)} ${query({ id, ...scoring() })}`;
    if (wanted === asked) return;
    asked = wanted;
    offer(id);
    form.follow();
    const own = nextSignal();
    if (isActive(context.job))
      return fill(place, empty("The job can be compared once it has ended"));
    if (!id) {
      const advice = "See where two jobs disagree or, with a truth, which is better.";
      return fill(place, empty("Choose another job", advice));
    }
    load(place, [route("jobs", id), {}], own, "Loading…", (job) => {
      const sides = { a: context, b: { job, path: (...parts) => route("jobs", id, ...parts) } };
      const parameters = { other: id, limit: MOST_ITEMS, ...(truth && scoring()) };
      const question = [context.path(truth ? "comparison" : "diff"), parameters];
      load(place, question, own, "Comparing…", (found) =>
        fill(place, (truth ? againstTruth : againstEachOther)(found, sides, own)),
      );
    });
  }
  return { follow, refresh: follow };
}

const nameOf = (sides, side) => `${side.toUpperCase()}: ${sides[side].job.name}`;

/** `draw(item, side)` gives what is under each job's name. */
function pairsOf(items, total, sides, placeOf, draw, below = () => null) {
  const list = h("ul.cards.pairs-of");
  const card = (item) =>
    h(
      "li",
      itemLink(sides.b.job.id, placeOf(item)),
      h(
        "div.sides",
        SIDES.map((side) =>
          h("div", h("span.quiet.small.clipped", nameOf(sides, side)), draw(item, side)),
        ),
      ),
      below(item),
    );
  function next(offset) {
    list.append(...items.slice(offset, offset + PAGE).map(card));
    return list.children.length < items.length;
  }
  const rest = `The first ${number(items.length)} are listed. For all, use skerry diff with --out.`;
  return [total > items.length && h("p.quiet.small", rest), paged(list, next)];
}

function againstTruth(found, sides, signal) {
  const { truth, only, rename } = here();
  const main = (side) => fraction(valueOf(found[side], found.figure));
  const loser = found.better === "a" ? "b" : "a";
  const verdict = found.better
    ? `${found.better.toUpperCase()} is better: ${titleOf(found.figure)} ${main(found.better)} against ${main(loser)}`
    : `Neither is better: ${titleOf(found.figure)} is ${main("a")} for both`;
  const evaluation = (side, more) =>
    link({ job: sides[side].job.id, tab: "evaluation", truth, only, rename, ...more });
  const table = (name, changes, heading, cell) =>
    h(
      "section",
      h("h2.section", name),
      grid(
        name,
        ["Name", "A", "B", "Change"],
        changes.map(([key, by]) =>
          h(
            "tr",
            h("th", { scope: "row", title: key }, heading(key)),
            SIDES.map((side) => h("td", cell(side, key))),
            h("td", change(by)),
          ),
        ),
      ),
    );
  const classes = Object.entries(found.classes).sort((x, y) => Math.abs(y[1]) - Math.abs(x[1]));
  const notes = [...new Set([...found.a.notes, ...found.b.notes])].map((text) => {
    const of = SIDES.filter((side) => found[side].notes.includes(text));
    return note(`${of.map((side) => side.toUpperCase()).join(" and ")}: ${text}`);
  });
  const isWhole = found.a.kind === "classes";
  return [
    h("h2.section", verdict),
    facts(
      [
        ...SIDES.map((side) => [
          side.toUpperCase(),
          h("a", { href: evaluation(side) }, sides[side].job.name),
        ]),
        ["Items", number(found.b.items)],
        ["Better in B", number(found.improved)],
        ["Worse in B", number(found.worsened)],
      ],
      "stats.words",
    ),
    notes,
    h(
      "div.columns",
      table("Figures", Object.entries(found.changes), titleOf, (side, name) =>
        fraction(valueOf(found[side], name)),
      ),
      table(`${isWhole ? "F1" : "AP"} by class`, classes, String, (side, label) =>
        h("a", { href: evaluation(side, { class: label }) }, fraction(found[side].classes[label])),
      ),
    ),
    found.items.length > 0 && [
      h("div.heading", h("h2.section", "Items that changed most"), !isWhole && legend()),
      pairsOf(
        found.items,
        found.improved + found.worsened,
        sides,
        (item) => item.b,
        (item, side) => scoredPicture(sides[side], item[side], signal),
        ({ change: by }) =>
          h(
            by < 0 ? "p.small.gain" : "p.small.failed",
            `B makes ${counted(Math.abs(by), by < 0 ? "fewer error" : "more error")}`,
          ),
      ),
    ],
  ];
}

function againstEachOther(diff, sides, signal) {
  const share = Math.floor(diff.agreement * 1000 + 1e-9) / 10; // Down, so that 100% means all.
  const agreed = `${number(diff.items - diff.different)} of ${counted(diff.items, "item")}`;
  const relabelled = diff.label_changes.map(({ a, b, count }) =>
    h("li", `${a ?? "no label"} → ${b ?? "no label"}: ${number(count)}`),
  );
  return [
    h("h2.section", `The jobs agree on ${agreed} (${share}%)`),
    facts(
      Object.entries(diff.kinds).map(([kind, count]) => [kindOf(kind), number(count)]),
      "stats",
    ),
    diff.notes.map(note),
    relabelled.length > 0 && [
      h("h2.section", "Commonest label changes"),
      h("ul.words", relabelled),
    ],
    diff.different > 0 && [
      h("h2.section", "Items that differ"),
      pairsOf(
        diff.differences,
        diff.different,
        sides,
        (item) => item,
        (item, side) => rowPicture(sides[side], item, signal),
        ({ changes }) => changeList(changes),
      ),
    ],
  ];
}

function rowPicture(context, { source, frame }, signal) {
  const place = h("div");
  function draw({ result: row }) {
    const isThere = row && (row.frame === frame || row.frame < 0);
    const drawn = (size) => picture(context, row, size, signal);
    fill(place, isThere ? zoomable(fileName(source), drawn) : h("p.quiet", "Not in this job"));
  }
  get(context.path("item"), { source, frame }, signal).then(draw, (error) => {
    if (signal.aborted) return;
    if (!(error instanceof Problem)) throw error;
    if (error.status === 404) draw({});
    else fill(place, fault(capital(error.message)));
  });
  return place;
}

function changeList(changes) {
  function said(kind, value) {
    if (["value", "status"].includes(kind)) return JSON.stringify(value).slice(0, 80);
    return value?.label !== undefined ? describe(value) || "box" : "";
  }
  const lines = changes.slice(0, MOST_CHANGES).map(({ kind, output, a, b }) => {
    const values = [a, b].map((value) => said(kind, value)).filter(Boolean);
    const name = output ?? kindOf(kind);
    return h("p", h("span.quiet", name, values.length > 0 && ": "), values.join(" → "));
  });
  const rest = changes.length - lines.length;
  return h("div.small.words", lines, rest > 0 && h("p.quiet", `And ${number(rest)} more`));
}
