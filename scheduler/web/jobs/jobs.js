// The list of jobs.

import { changed, go, here, link } from "../core/address.js";
import { get, service } from "../core/api.js";
import { fill, h, patch } from "../core/dom.js";
import { capital, counted, duration, number, when } from "../core/format.js";
import { poll, successive } from "../core/live.js";
import { empty, figure, loading, pageLink, setTitle, table, trouble } from "../core/parts.js";
import { control, files, isActive, pace, progress, stateBadge } from "./progress.js";

const PAGE = 30;
const AIM_MS = 5000; // So long the rows keep their places for a pointer that has come to a button.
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
    placeholder: "Part of a name",
    oninput: refilter,
  });
  const list = h("div", loading());
  let [aimedAt, listed] = [0, ""];
  list.addEventListener("pointermove", ({ target }) => {
    aimedAt = target.closest("td.actions") ? Date.now() : 0;
  });
  list.addEventListener("pointerleave", () => (aimedAt = 0));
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
    if (name.value.trim() !== (filter.name ?? "")) name.value = filter.name ?? "";
    aimedAt = 0;
    const current = nextSignal();
    async function step() {
      const { name: name_contains, ...rest } = filter;
      const jobs = await get("jobs", { ...rest, name_contains, limit: PAGE + 1 }, current);
      const order = jobs.map(({ id }) => id).join();
      if (order !== listed && Date.now() - aimedAt < AIM_MS) return 500;
      listed = order;
      const rows = jobs.slice(0, PAGE).map((job) => row(job, refresh));
      patch(
        list,
        rows.length
          ? table(["Job", "State", "Progress", "#Failed", "Created", ""], rows)
          : nothing(filter),
        h(
          "div.pager",
          filter.before && pageLink("Newest", changed({ before: null })),
          jobs.length > PAGE && pageLink("Older", changed({ before: jobs[PAGE - 1].id })),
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
    h("td", stateBadge(job)),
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
  const isPartial = !job.listed || job.counts.sources_done < job.counts.sources;
  return h(
    "div",
    counted(job.counts.ok + job.counts.failed, "item"),
    h("span.quiet", speed),
    isPartial && h("div.quiet.small", `${files(job)} files`),
  );
}

function nothing({ state, name, before }) {
  if (state || name || before)
    return empty("No job matches", h("a", { href: "#" }, "Show all jobs"));
  if (!service.local && !service.read_only)
    return empty("No jobs yet", h("a.button", { href: link({ view: "new" }) }, "Start a job"));
  const command = `skerry ${service.local ? "run" : "submit"} job.yaml photos/`;
  return empty("No jobs yet", "Start one, and it will appear here:", h("code", command));
}
