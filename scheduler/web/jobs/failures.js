// A job's failures by cause.

import { changed, here, link } from "../core/address.js";
import { get } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { capital } from "../core/format.js";
import { poll } from "../core/live.js";
import { empty, figure, pageLink, table, trouble } from "../core/parts.js";
import { isActive } from "./progress.js";

const PAGE = 200;

export function show(panel, context, signal) {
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
    const offset = Number(here().from ?? 0);
    const failures = await get(context.path("failures"), { offset, limit: PAGE }, signal);
    const next = { offset: offset + PAGE, limit: 1 };
    const more = failures.length === PAGE && (await get(context.path("failures"), next, signal));
    patch(
      panel,
      failures.length
        ? table(["Cause", "#Items", ""], failures.map(row))
        : empty(active ? "No item has failed so far" : "No item failed"),
      h(
        "div.pager",
        offset > 0 && pageLink("Commonest", changed({ from: null })),
        more.length > 0 && pageLink("More causes", changed({ from: next.offset })),
      ),
    );
    return active ? 3000 : undefined;
  }
  const follow = poll(signal, step, (problem) => patch(panel, trouble(problem)));
  return { follow, rows: () => ({ status: "failed" }) };
}
