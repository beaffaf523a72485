// The list of schedules, and one schedule with its history.

import { changed, here, link } from "./address.js";
import { get, route, service } from "./api.js";
import { fill, h, patch } from "./dom.js";
import { capital, exactly, when } from "./format.js";
import { poll } from "./live.js";
import {
  action,
  badge,
  empty,
  facts,
  figure,
  loading,
  note,
  setTitle,
  table,
  trouble,
} from "./parts.js";

const PAGE = 30;
const PAUSE_MS = 2000;

export function showSchedules(view, signal) {
  const list = h("div", loading());
  setTitle("Schedules");
  fill(view, h("div.heading", h("h1", "Schedules")), list);
  const row = (schedule) =>
    h(
      "tr",
      { "data-key": schedule.name },
      h(
        "td.lead",
        h("a.name", { href: link({ schedule: schedule.name }) }, schedule.name),
        h("div.quiet.small", cron(schedule)),
      ),
      h("td", nextRun(schedule), schedule.notice && h("div.remark.small", schedule.notice)),
      h(
        "td",
        schedule.last_run
          ? [
              badge(schedule.last_run.state),
              " ",
              h("span.quiet", when(schedule.last_run.created_at)),
            ]
          : h("span.quiet", "None yet"),
      ),
      h("td.actions", controls(schedule, refresh)),
    );
  async function step() {
    const schedules = await get("schedules", {}, signal);
    const example = h(
      "code",
      "skerry schedule add nightly job.yaml 'cams/{date}/' --cron '0 2 * * *'",
    );
    patch(
      list,
      schedules.length
        ? table(["Schedule", "Next run", "Last run", ""], schedules.map(row))
        : empty("No schedules yet", "This runs a job each night on the day before:", example),
    );
    return PAUSE_MS;
  }
  const refresh = poll(signal, step, (problem) => patch(list, trouble(problem)));
}

export function showSchedule(view, signal) {
  const name = here().schedule;
  setTitle(name);
  fill(view, loading());
  async function step() {
    const { before } = here();
    const [schedule, runs] = await Promise.all([
      get(route("schedules", name), {}, signal),
      get(route("schedules", name, "runs"), { before, limit: PAGE + 1 }, signal),
    ]);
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
  return refresh;
}

const cron = ({ cron, tz, after }) => (after ? `After ${after}` : [h("code", cron), " ", tz]);

function nextRun({ paused, after, upcoming: [next] }) {
  if (paused) return badge("paused");
  if (after) return `When ${after} has an answer`;
  return next ? [when(next.tick), " ", h("span.quiet", `· ${exactly(next.tick)}`)] : "Never";
}

function controls({ name, paused }, done) {
  if (service.read_only || service.local) return null;
  const button = (text, verb) =>
    action(text, route("schedules", name, verb), done, { "aria-label": `${text}: ${name}` });
  return [
    paused ? button("Resume", "resume") : button("Pause", "pause"),
    button("Run now", "runs"),
  ];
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
    h("td.tight", run.job && h("a", { href: link({ job: run.job }) }, h("code", run.job))),
  );
}
