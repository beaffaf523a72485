// One schedule, with its history.

import { changed, here, link } from "../core/address.js";
import { get, route } from "../core/api.js";
import { fill, h, patch } from "../core/dom.js";
import { capital, when } from "../core/format.js";
import { poll } from "../core/live.js";
import {
  badge,
  empty,
  facts,
  figure,
  loading,
  note,
  setTitle,
  table,
  trouble,
} from "../core/parts.js";
import { jobLink } from "../jobs/progress.js";
import { dayCharts } from "../video/days.js";
import { calendar, fetchMonth } from "./calendar.js";
import { PAUSE_MS, controls, cron, nextRun } from "./schedules.js";

const PAGE = 30;

export function show(view, signal) {
  const name = here().schedule;
  setTitle(name);
  fill(view, loading());
  const counts = dayCharts(name, signal);
  async function step() {
    const { before } = here();
    const [schedule, runs] = await Promise.all([
      get(route("schedules", name), {}, signal),
      get(route("schedules", name, "runs"), { before, limit: PAGE + 1 }, signal),
    ]);
    const month = await fetchMonth(schedule, signal);
    const pairs = [
      ["Next run", nextRun(schedule)],
      ["Cron", cron(schedule)],
      ["Last success", schedule.last_success ? when(schedule.last_success) : "None yet"],
      ["Dataset", schedule.dataset],
      [
        "Inputs",
        h("code", schedule.inputs.slice(0, 3).join(", "), schedule.inputs.length > 3 && ", …"),
      ],
    ];
    const headings = [
      "Day",
      "State",
      "#New",
      "#Changed",
      "#Unchanged",
      "#Deferred",
      "#Ok",
      "#Reused",
      "#Failed",
      "Job",
    ];
    patch(
      view,
      h("div.heading", h("h1", name), h("div.tools", controls(schedule, refresh))),
      facts(pairs, "stats"),
      note(schedule.notice),
      calendar(month),
      counts,
      h("h2.section", "History"),
      runs.length ? table(headings, runs.slice(0, PAGE).map(runRow)) : empty("No runs yet"),
      h(
        "div.pager",
        before && h("a.button", { href: changed({ before: null }) }, "Newest"),
        runs.length > PAGE &&
          h(
            "a.button",
            { href: changed({ before: runs[PAGE - 1].id }), onclick: () => scrollTo(0, 0) },
            "Older",
          ),
      ),
    );
    return PAUSE_MS;
  }
  const refresh = poll(signal, step, (problem) => {
    const back = h("a", { href: link({ view: "schedules" }) }, "Show all schedules");
    fill(
      view,
      problem.status === 404
        ? empty("There is no such schedule", "It has been removed, or the link is wrong.", back)
        : trouble(problem),
    );
  });
  return { follow: refresh };
}

function runRow(run) {
  const days = run.first_day === run.day ? run.day : `${run.first_day} to ${run.day}`;
  return h(
    "tr",
    { "data-key": run.id },
    h(
      "td.lead",
      h("div.name", days),
      h("div.quiet.small", capital(run.trigger), " · ", when(run.created_at)),
    ),
    h(
      "td",
      badge(run.state),
      run.reason && h("div.remark.small", { title: run.reason }, run.reason),
    ),
    ["new", "changed", "unchanged", "deferred", "ok", "reused", "failed"].map((name) =>
      figure(run.counts[name]),
    ),
    h("td.tight", run.job && jobLink(run.job, run.job_deleted)),
  );
}
