// The list of schedules.

import { link } from "../core/address.js";
import { get, route, service } from "../core/api.js";
import { fill, h, patch } from "../core/dom.js";
import { exactly, when } from "../core/format.js";
import { poll } from "../core/live.js";
import { action, badge, empty, loading, setTitle, table, trouble } from "../core/parts.js";

export const PAUSE_MS = 2000;

export function show(view, signal) {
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

export const cron = ({ cron, tz, after }) =>
  after ? `After ${after}` : [h("code", cron), " ", tz];

export function nextRun({ paused, after, upcoming: [next] }) {
  if (paused) return badge("paused");
  if (after) return `When ${after} has an answer`;
  return next ? [when(next.tick), " ", h("span.quiet", `· ${exactly(next.tick)}`)] : "Never";
}

export function controls({ name, paused }, done) {
  if (service.read_only || service.local) return null;
  const button = (text, verb) =>
    action(text, route("schedules", name, verb), done, { "aria-label": `${text}: ${name}` });
  return [
    paused ? button("Resume", "resume") : button("Pause", "pause"),
    button("Run now", "runs"),
  ];
}
