// A job's graph with its islands, and where the time went.

import { get } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { duration, fileName } from "../core/format.js";
import { poll } from "../core/live.js";
import { stylesheet } from "../core/loading.js";
import { bar, facts, trouble } from "../core/parts.js";

stylesheet(import.meta.url);

export function show(panel, context, signal) {
  let plan = null;
  let problem = null;
  let timed = false;
  let fits = true;

  function zoom() {
    fits = !fits;
    draw();
  }

  function draw() {
    // As an image, the drawing and the names in it can run nothing.
    const src = plan && `data:image/svg+xml,${encodeURIComponent(plan.svg)}`;
    const drawing = problem
      ? trouble(problem)
      : h(
          "div",
          h("button.plain", { type: "button", onclick: zoom }, fits ? "Actual size" : "Fit"),
          h(
            fits ? "div.drawing.fitted" : "div.drawing",
            { tabindex: 0, role: "group", "aria-label": "Graph" },
            h("img", { src, alt: "The graph's nodes, grouped into islands" }),
          ),
        );
    patch(
      panel,
      h(
        "div.plan",
        h("section", times(context.job, plan?.islands ?? []), networks(context.job)),
        drawing,
      ),
    );
  }

  async function step() {
    timed = context.job.timings.length > 0;
    plan = await get(context.path("plan"), {}, signal);
    draw();
  }

  const reload = poll(signal, step, (refusal) => {
    problem = refusal;
    draw();
  });
  // The islands are certain only once a worker has run them.
  return {
    refresh: () => (!timed && context.job.timings.length ? reload() : (plan || problem) && draw()),
  };
}

function times({ timings }, islands) {
  const total = timings.reduce((sum, { seconds }) => sum + seconds, 0);
  const entry = ({ name, backend, seconds }) => {
    const nodes = islands.find((island) => island.name === name)?.nodes ?? [];
    return h(
      "li",
      { "data-key": name },
      h(
        "div.line",
        h("span", h("span.name", name), " ", !name.startsWith(backend) && h("span.quiet", backend)),
        h("span.tight", `${duration(seconds)} · ${Math.round((100 * seconds) / total)}%`),
      ),
      bar(seconds / total),
      h("div.quiet.small", name === "decode" ? "Reading and decoding the files" : nodes.join(", ")),
    );
  };
  return [
    h("h2", "Where the time went"),
    h(
      "p.quiet.small",
      total ? "Summed over all workers." : "Nothing has been computed. Reused items take no time.",
    ),
    total > 0 && h("ul.times", timings.map(entry)),
  ];
}

function networks(job) {
  const pairs = Object.entries(job.networks).map(([tag, { model, backend, device, precision }]) => [
    tag,
    [fileName(model), backend, device, precision].join(" · "),
  ]);
  return pairs.length > 0 && [h("h2", "Networks"), facts(pairs)];
}
