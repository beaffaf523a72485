// The files that a job passed over.

import { changed, here } from "../core/address.js";
import { get } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { capital } from "../core/format.js";
import { poll } from "../core/live.js";
import { empty, pageLink, table, trouble } from "../core/parts.js";
import { isActive } from "./progress.js";

const PAGE = 200;

export function show(panel, context, signal) {
  async function step() {
    const active = isActive(context.job);
    const { after } = here();
    const found = await get(context.path("skipped"), { after, limit: PAGE + 1 }, signal);
    const rows = found
      .slice(0, PAGE)
      .map(({ source, reason }) =>
        h("tr", { "data-key": source }, h("td.lead", source), h("td.quiet", capital(reason))),
      );
    const turn = (text, to) => pageLink(text, changed({ after: to }));
    patch(
      panel,
      rows.length
        ? table(["File", "Reason"], rows)
        : empty(
            "No file was skipped",
            "Files that are hidden, excluded or not media are listed here.",
          ),
      h(
        "div.pager",
        after && turn("First", ""),
        found.length > PAGE && turn("Next", found[PAGE - 1].source),
      ),
    );
    return active ? 3000 : undefined;
  }
  return { follow: poll(signal, step, (problem) => patch(panel, trouble(problem))) };
}
