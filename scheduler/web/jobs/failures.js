// A job's failures by cause.

import { link } from "../core/address.js";
import { get } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { capital } from "../core/format.js";
import { poll } from "../core/live.js";
import { empty, figure, table, trouble } from "../core/parts.js";
import { isActive } from "./progress.js";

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
