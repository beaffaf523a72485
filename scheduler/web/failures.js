// A job's failures by cause, and the files that it passed over.

import { link } from "./address.js";
import { get } from "./api.js";
import { h, patch } from "./dom.js";
import { capital } from "./format.js";
import { poll } from "./live.js";
import { empty, figure, table, trouble } from "./parts.js";
import { isActive } from "./progress.js";

const PAGE = 200;

export function showFailures(panel, context, signal) {
  const row = ({ cause, count, example }) =>
    h(
      "tr",
      { "data-key": cause },
      h(
        "td.lead.wide",
        h("div.name", capital(cause)),
        h("div.quiet.small", "For example: ", example),
      ),
      figure(count),
      h("td.actions", h("a.button", { href: link({ job: context.job.id, cause }) }, "Show items")),
    );
  async function step() {
    const active = isActive(context.job);
    const { failures } = await get(context.path("summary"), {}, signal);
    patch(
      panel,
      failures.length
        ? table(["Cause", "#Items", ""], failures.map(row))
        : empty(active ? "No item has failed so far" : "No item failed"),
    );
    return active ? 3000 : undefined;
  }
  poll(signal, step, (problem) => patch(panel, trouble(problem)));
}

export function showSkipped(panel, context, signal) {
  let after = "";
  async function step() {
    const active = isActive(context.job);
    const found = await get(context.path("skipped"), { after, limit: PAGE + 1 }, signal);
    const rows = found
      .slice(0, PAGE)
      .map(({ source, reason }) =>
        h("tr", { "data-key": source }, h("td.lead", source), h("td.quiet", capital(reason))),
      );
    const turn = (text, to) => {
      const onclick = () => {
        after = to;
        scrollTo(0, 0);
        refresh();
      };
      return h("button", { type: "button", "data-key": text, onclick }, text);
    };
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
  const refresh = poll(signal, step, (problem) => patch(panel, trouble(problem)));
}
