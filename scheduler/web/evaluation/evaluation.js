// A job's evaluation tab: its figures, its classes and confusions, and the items behind them.

import { changed, here } from "../core/address.js";
import { get, query } from "../core/api.js";
import { fill, h, patch } from "../core/dom.js";
import { counted, number, score } from "../core/format.js";
import { successive } from "../core/live.js";
import { attempt, empty, facts, note } from "../core/parts.js";
import { isActive } from "../jobs/progress.js";
import { load, paged } from "./asking.js";
import { itemLink, legend, scoredPicture } from "./cards.js";
import { NO_CHOICE, cellTitle, matrix } from "./confusion.js";
import { fraction, grid, titleOf, valueOf } from "./figures.js";
import { scoring, truthForm } from "./truth-form.js";

const PAGE = 12;
const MOST_CLASSES = 2000;
const MAIN = ["hota", "idf1", "mota", "accuracy", "ap", "ap50", "ap75", "mask_ap"];
const RATES = ["precision", "recall", "f1"];
const FURTHER = [...RATES, "ap_small", "ap_medium", "ap_large"];
const OF_A_CLASS = ["hota", "ap", "mask_ap", "precision", "recall"];

export function show(panel, context, signal) {
  const place = h("div");
  const nextSignal = successive(signal);
  let asked;
  let followChoice;
  const form = truthForm("Score", { again: () => (asked = null) });
  fill(panel, h("div.scored", form.element, place));

  function follow() {
    const wanted = `${isActive(context.job)} ${query(scoring())}`;
    if (wanted === asked) return followChoice?.();
    [asked, followChoice] = [wanted, null];
    form.follow();
    const own = nextSignal();
    if (isActive(context.job)) return fill(place, empty("The job can be scored once it has ended"));
    if (!here().truth)
      return fill(place, empty("How good is this model?", "Score it against your own labels."));
    const question = [context.path("evaluation"), { ...scoring(), limit: 0 }];
    load(place, question, own, "Scoring…", (report) => {
      followChoice = showReport(place, context, report, own);
    });
  }
  return { follow, refresh: follow };
}

function showReport(place, context, report, signal) {
  const [classes, confusion, items] = [h("section"), h("section"), h("section")];
  const nextSignal = successive(signal);
  const pairs = (names) => names.map((name) => [titleOf(name), valueOf(report, name)?.toFixed(3)]);
  const further = [
    ["Best threshold", score(report.threshold, 3)],
    ...pairs(FURTHER),
    ["Id switches", report.id_switches],
    ["Items", number(report.items)],
  ];
  fill(
    place,
    facts(pairs(MAIN), "stats.headline"),
    facts(further, "stats"),
    report.notes.map(note),
    h("div.columns", classes, confusion),
    items,
  );
  let shown;
  function follow() {
    const choice = { involving: here().class, true: here().true, found: here().found };
    if (query(choice) === shown) return;
    patch(classes, h("h2.section", "Classes"), classTable(report));
    patch(confusion, h("h2.section", "Confusions"), matrix(report));
    const heading = showItems(items, context, report, choice, nextSignal());
    if (shown !== undefined || query(choice)) heading.focus();
    if (document.activeElement === heading) heading.scrollIntoView({ block: "center" });
    shown = query(choice);
  }
  follow();
  return follow;
}

function classTable(report) {
  const names = OF_A_CLASS.filter((name) => valueOf(report, name) !== null);
  const rows = report.by_class.slice(0, MOST_CLASSES).map((each) => {
    const attributes = {
      href: changed({ ...NO_CHOICE, class: each.label }),
      title: each.label,
      "aria-current": here().class === each.label ? "true" : null,
    };
    return h(
      "tr",
      h("th", { scope: "row" }, h("a", attributes, each.label)),
      names.map((name) => h("td", fraction(valueOf(each, name)))),
      [each.count, each.misses, each.false_alarms].map((count) => h("td", number(count))),
    );
  });
  const rest = report.by_class.length - rows.length;
  return [
    grid("Classes", ["Class", ...names.map(titleOf), "True", "Missed", "False"], rows),
    rest > 0 && h("p.quiet.small", `And ${number(rest)} rarer ones.`),
  ];
}

/** Whether a mark is one of those for which its item is listed. */
function chooser({ involving, true: truth = null, found = null }) {
  return (kind, { label, confused_with: other }) => {
    if (!(truth || found)) return !involving || label === involving || other === involving;
    const cell = { hits: [label, label], misses: [label, other], false_alarms: [other, label] };
    return cell[kind][0] === truth && cell[kind][1] === found;
  };
}

function showItems(section, context, report, choice, signal) {
  const isCell = choice.true || choice.found;
  const title = isCell ? cellTitle(choice.true, choice.found) : choice.involving;
  const heading = h("h2.section", { tabindex: -1 }, title ? `Items with ${title}` : "Worst items");
  const total = h("span.quiet", { role: "status" });
  const list = h("ul.cards");
  const asked = { ...scoring(), ...choice, limit: PAGE };

  async function next(offset) {
    let page;
    await attempt(async () => {
      const path = context.path("evaluation", "items");
      page = await get(path, { ...asked, offset }, signal, { patient: true });
    }).catch((error) => signal.aborted || Promise.reject(error));
    if (!page) return true;
    const card = (item) =>
      h(
        "li",
        itemLink(context.job.id, item),
        scoredPicture(context, item, signal, chooser(choice)),
      );
    list.append(...page.items.map(card));
    fill(total, page.total || title ? counted(page.total, "item") : "None has an error");
    return list.children.length < page.total;
  }

  const back = title && h("a", { href: changed(NO_CHOICE) }, "Show the worst of all");
  fill(
    section,
    h("div.heading", h("div.title", heading, total, back), report.kind !== "classes" && legend()),
    paged(list, next),
  );
  return heading;
}
