// Charts of a schedule's counts by day.

import { link } from "../core/address.js";
import { get, route } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { poll } from "../core/live.js";
import { trouble } from "../core/parts.js";
import { hasRole } from "../views.js";
import { charts } from "./chart.js";
import { menu } from "./choosing.js";
import { grouping } from "./counts.js";

const DAY_MS = 86_400_000;
const SPANS = [7, 31, 92, 366];
const PAUSE_MS = 15_000;

/** An element that stays empty until a day has an answer with something to count. */
export function dayCharts(name, signal) {
  const element = h("section", { "data-key": "counts" });
  const ask = (parts, parameters = {}) => get(route(...parts), parameters, signal);
  let [span, by, drawn] = [31, "", null];

  async function step() {
    const answers = (await ask(["schedules", name, "days"])).filter(({ job }) => job);
    const state = JSON.stringify([span, by, answers.map(({ job }) => job)]);
    if (state !== drawn) patch(element, answers.length > 0 && (await content(answers)));
    drawn = state;
    return PAUSE_MS;
  }

  async function content(answers) {
    const last = answers.at(-1);
    if (!hasRole("events", "boxes", "labels")(await ask(["jobs", last.job]))) return null;
    const jobs = new Map(answers.map(({ day, job }) => [day, job]));
    const steps = Array.from(
      { length: span },
      (_, n) => Date.parse(last.day) - (span - 1 - n) * DAY_MS,
    )
      .map((moment) => new Date(moment).toISOString().slice(0, 10))
      .filter((day) => day >= answers[0].day)
      .map((day) => ({
        key: day,
        title: day,
        ...(jobs.has(day) ? { href: link({ job: jobs.get(day) }) } : { gap: "No answer" }),
      }));
    const [{ results }, totals] = await Promise.all([
      ask(["jobs", last.job, "results"], { limit: 1 }),
      ask(["schedules", name, "totals"], { first: steps[0].key, by: ["day", by] }),
    ]);
    const columns = Object.keys(results[0]?.columns ?? {}).map((column) => [
      `columns.${column}`,
      column,
    ]);
    return [
      h("h2.section", "Counts by day"),
      h(
        "div.counts-bar",
        menu(
          "Latest",
          SPANS.map((days) => [days, `${days} days`]),
          span,
          (days) => wake((span = Number(days))),
        ),
        columns.length > 0 &&
          menu("Split by", [["", "Nothing"], ...columns], by, (column) => wake((by = column))),
      ),
      totals.length
        ? charts(totals, steps, {
            axis: "Day",
            keyOf: ({ day }) => day,
            groupOf: grouping(totals, by),
          })
        : h("p.quiet", "Nothing was counted on these days."),
    ];
  }

  const wake = poll(signal, step, (problem) =>
    patch(element, problem.status !== 404 && trouble(problem)),
  );
  return element;
}
