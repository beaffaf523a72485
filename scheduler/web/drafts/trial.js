// What a job's trial found, below the form that started it.

import { link } from "../core/address.js";
import { get, route } from "../core/api.js";
import { fill, h, patch } from "../core/dom.js";
import { poll, successive } from "../core/live.js";
import { fault, note } from "../core/parts.js";
import { isActive, progress, stateBadge } from "../jobs/progress.js";
import { tiles } from "../results/tiles.js";

const MOST_TILES = 12;

export function trial(parent) {
  const element = h("section.card", { hidden: true, "aria-label": "Trial" });
  const nextSignal = successive(parent);

  function show(started) {
    const signal = nextSignal();
    const context = { job: started, path: (...parts) => route("jobs", started.id, ...parts) };
    const linkOf = (row) => link({ job: started.id, item: row.source, frame: row.frame });
    const [status, grid] = [h("div", { role: "status" }), tiles(context, signal, { linkOf })];
    element.hidden = false;
    fill(element, h("h2", "Trial"), status, grid.element);
    element.scrollIntoView({ block: "nearest" });

    async function step() {
      const job = (context.job = await get(context.path(), {}, signal));
      const page = isActive(job)
        ? null
        : await get(context.path("results"), { limit: MOST_TILES }, signal);
      const warnings = job.warnings.map((text) => note(`Warning: ${text}`));
      patch(
        status,
        isActive(job) ? progress(job) : stateBadge(job),
        note(job.notice),
        warnings,
        fault(job.error),
      );
      if (!page) return 400;
      grid.add(page.results);
      // Leaving would lose the form.
      for (const tile of grid.element.querySelectorAll("a")) tile.target = "_blank";
      element.scrollIntoView({ block: "nearest" });
    }
    poll(signal, step, (problem) => patch(status, fault(problem.message)));
  }

  return { element, show };
}
