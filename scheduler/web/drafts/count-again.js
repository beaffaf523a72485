// A tracking job's lines and zones, to change them and count again.

import { go, link } from "../core/address.js";
import { get, post } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { deliberate, form, refusals } from "../core/forms.js";
import { poll } from "../core/live.js";
import { loading, trouble } from "../core/parts.js";
import { regions } from "./regions.js";

export function show(panel, context, signal) {
  fill(panel, loading());
  async function start() {
    const [draft, { results }] = await Promise.all([
      get(context.path("draft"), {}, signal),
      get(context.path("results"), { status: "ok", limit: 1 }, signal),
    ]);
    const [row] = results;
    const shown = () => ({ ...draft, ...(row && { inputs: [row.source] }) });
    const drawing = regions(draft.options ?? {}, shown, () => {}, row && [row.width, row.height]);
    const problems = refusals();

    async function submit() {
      const job = await post("jobs", {
        ...draft,
        options: { ...draft.options, ...drawing.value() },
      });
      go(link({ job: job.id }));
    }

    const buttons = h(
      "div.buttons",
      h("button.primary", { type: "submit" }, "Count again"),
      h("a.button", { href: link({ view: "new", from: context.job.id }) }, "Change more"),
      h("span.quiet", "This makes a new job. The detector does not run again on unchanged files."),
    );
    fill(
      panel,
      deliberate(
        form("form.card", problems.run, submit, drawing.element, problems.element, buttons),
      ),
    );
    drawing.showFrame();
  }
  poll(signal, start, (problem) => fill(panel, trouble(problem)));
}
