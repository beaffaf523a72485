// One job: its header, its tabs, and the item that is open above them.

import { following, here, link, resultFilter } from "../core/address.js";
import { get, route } from "../core/api.js";
import { fill, h, patch } from "../core/dom.js";
import { duration, number, when } from "../core/format.js";
import { poll, successive } from "../core/live.js";
import { mount, stylesheet } from "../core/loading.js";
import { empty, facts, fault, loading, note, setTitle, trouble } from "../core/parts.js";
import { forgetColors } from "../results/picture.js";
import { TABS } from "../views.js";
import { exportMenu } from "./export.js";
import { control, files, isActive, pace, progress, stateBadge } from "./progress.js";

stylesheet(import.meta.url);

export function show(view, signal) {
  const id = here().job;
  const context = { job: null, path: (...parts) => route("jobs", id, ...parts) };
  const [title, controls, status, panel] = [h("div.title"), h("div.tools"), h("div"), h("div")];
  const tabs = h("nav.tabs", {
    "aria-label": "Parts of the job",
    onclick: following({ replace: true }),
  });
  const menu = exportMenu(context, () => tab.rows?.() ?? {}, signal);
  const nextSignal = successive(signal);
  let tab = {};
  forgetColors();
  fill(view, loading());

  const offered = () => TABS.filter(({ when }) => !when || when(context.job));

  function follow() {
    if (!context.job) return;
    const wanted = offered().find(({ name }) => name === here().tab) ?? TABS[0];
    if (wanted.name === tab.name) tab.follow();
    else tab = { name: wanted.name, ...mount(wanted, panel, [context], nextSignal()) };
    drawTabs();
  }

  function drawTabs() {
    const entries = offered().map(({ name, title: text, count }) => {
      const href = link({ job: id, ...resultFilter(), tab: name === TABS[0].name ? null : name });
      const total = context.job.counts[count];
      return h(
        "a",
        { href, "aria-current": name === tab.name ? "page" : null },
        text,
        total > 0 && h("span.count", number(total)),
      );
    });
    patch(tabs, entries);
  }

  async function step() {
    const before = context.job;
    const job = (context.job = await get(context.path(), {}, signal));
    setTitle(job.name);
    patch(title, h("h1", job.name), stateBadge(job));
    patch(controls, control(job, refresh));
    patch(status, overview(job));
    menu.hidden = job.counts.ok + job.counts.failed === 0;
    if (!before)
      fill(view, h("div.heading", title, h("div.tools", controls, menu)), status, tabs, panel);
    // A retry removes the failed rows, so what a tab holds is no longer true.
    if (before?.finished_at && before.finished_at !== job.finished_at) tab = {};
    if (!tab.name) follow();
    else if (isActive(job) || isActive(before)) tab.refresh();
    drawTabs();
    return isActive(job) ? 1000 : 4000;
  }

  const refresh = poll(signal, step, (problem) => {
    nextSignal();
    context.job = null;
    const back = h("a", { href: "#" }, "Show all jobs");
    fill(
      view,
      problem.status === 404
        ? empty("There is no such job", "It has been deleted, or the link is wrong.", back)
        : trouble(problem),
    );
  });
  return { follow };
}

function overview(job) {
  const { counts } = job;
  const rate = !isActive(job) && pace(job).rate;
  const pairs = [
    ["Items ok", number(counts.ok)],
    ["Reused", counts.reused > 0 && number(counts.reused)],
    ["Failed", number(counts.failed)],
    ["Files", files(job)],
    ["Time", job.seconds !== null && duration(job.seconds)],
    ["Rate", rate ? `${number(rate)}/s` : null],
    ["Device", job.device],
    ["Created", when(job.created_at)],
    ["Made by", job.created_by],
    ["Schedule", job.schedule && h("a", { href: link({ schedule: job.schedule }) }, job.schedule)],
    ["Id", h("code", job.id)],
  ];
  return [
    facts(pairs, "stats"),
    isActive(job) && progress(job),
    note(job.notice),
    ...job.warnings.map((text) => note(`Warning: ${text}`)),
    fault(job.error),
  ];
}
