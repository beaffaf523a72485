// The list of jobs.

import { changed, go, here, link } from "../core/address.js";
import { get, service } from "../core/api.js";
import { fill, h, patch } from "../core/dom.js";
import { capital, counted, duration, number, when } from "../core/format.js";
import { poll, successive } from "../core/live.js";
import { badge, empty, figure, loading, setTitle, table, trouble } from "../core/parts.js";
import { control, isActive, pace, progress } from "./progress.js";

const PAGE = 30;
const STATES = ["queued", "running", "succeeded", "failed", "cancelled"];

export function show(view, signal) {
  const refilter = (event) => {
    event.preventDefault();
    go(changed({ state: state.value, name: name.value.trim(), before: null }), { replace: true });
  };
  const options = STATES.map((value) => h("option", { value }, capital(value)));
  const state = h(
    "select",
    { "aria-label": "State", onchange: refilter },
    h("option", { value: "" }, "Any state"),
    options,
  );
  const name = h("input", {
    type: "search",
    "aria-label": "Name",
    placeholder: "Exact name",
    onchange: refilter,
  });
  const list = h("div", loading());
  const nextSignal = successive(signal);
  setTitle("Jobs");
  fill(
    view,
    h("div.heading", h("h1", "Jobs"), h("form.tools", { onsubmit: refilter }, name, state)),
    list,
  );

  function follow() {
    const filter = { state: here().state, name: here().name, before: here().before };
    state.value = filter.state ?? "";
    name.value = filter.name ?? "";
    const current = nextSignal();
    async function step() {
      const jobs = await get("jobs", { ...filter, limit: PAGE + 1 }, current);
      const rows = jobs.slice(0, PAGE).map((job) => row(job, refresh));
      patch(
        list,
        rows.length
          ? table(["Job", "State", "Progress", "#Failed", "Created", ""], rows)
          : nothing(filter),
        h(
          "div.pager",
          filter.before && h("a.button", { href: changed({ before: null }) }, "Newest"),
          jobs.length > PAGE &&
            h(
              "a.button",
              { href: changed({ before: jobs[PAGE - 1].id }), onclick: () => scrollTo(0, 0) },
              "Older",
            ),
        ),
      );
      return jobs.some(isActive) ? 1000 : 3000;
    }
    const refresh = poll(current, step, (problem) =>
      fill(list, trouble(problem), h("div.pager", h("a.button", { href: "#" }, "All jobs"))),
    );
  }
  return { follow };
}

function row(job, refresh) {
  const origin = job.schedule
    ? h("a", { href: link({ schedule: job.schedule }) }, job.schedule)
    : job.local
      ? "local run"
      : job.device;
  const remark = job.error ?? job.notice;
  return h(
    "tr",
    { "data-key": job.id },
    h(
      "td.lead",
      h("a.name", { href: link({ job: job.id }) }, job.name),
      h("div.quiet.small", h("code", job.id), " · ", origin),
    ),
    h("td", badge(job.state)),
    h(
      "td.wide",
      isActive(job) ? progress(job) : outcome(job),
      remark && h("div.remark.small", { title: remark }, remark),
    ),
    figure(job.counts.failed),
    h("td.quiet.tight", when(job.created_at)),
    h("td.actions", control(job, refresh)),
  );
}

function outcome(job) {
  const { rate } = pace(job);
  const speed = job.seconds
    ? ` in ${duration(job.seconds)}${rate ? ` · ${number(rate)}/s` : ""}`
    : "";
  return h("div", counted(job.counts.ok + job.counts.failed, "item"), h("span.quiet", speed));
}

function nothing({ state, name, before }) {
  if (state || name || before)
    return empty("No job matches", h("a", { href: "#" }, "Show all jobs"));
  const command = `skerry ${service.local ? "run" : "submit"} job.yaml photos/`;
  return empty("No jobs yet", "Start one, and it will appear here:", h("code", command));
}
