// The workers with their devices, and the queues that they take from.

import { get, service } from "../core/api.js";
import { fill, h, patch } from "../core/dom.js";
import { duration, when } from "../core/format.js";
import { poll } from "../core/live.js";
import { empty, figure, loading, setTitle, table, trouble } from "../core/parts.js";

export function show(view, signal) {
  const content = h("div", loading());
  const flower =
    /^https?:\/\//.test(service.flower_url) &&
    h(
      "a.button",
      { href: service.flower_url, target: "_blank", rel: "noreferrer" },
      "Open Flower ↗",
    );
  setTitle("Workers");
  fill(view, h("div.heading", h("h1", "Workers"), flower), content);
  async function step() {
    const [workers, queues] = await Promise.all([
      get("workers", {}, signal),
      get("queues", {}, signal),
    ]);
    patch(
      content,
      workers.length
        ? table(
            ["Worker", "Device", "Cores", "#Processes", "Version", "Started", "Job"],
            workers.map(workerRow),
          )
        : empty("No worker is alive", "Jobs wait until one starts:", h("code", "skerry worker")),
      queues.length > 0 && [
        h("h2.section", "Queues"),
        table(
          [
            "Queue",
            "#Workers",
            "#Jobs running",
            "#Jobs waiting",
            "#Chunks running",
            "#Chunks waiting",
            "#Longest wait",
          ],
          queues.map(queueRow),
        ),
      ],
    );
    return 3000;
  }
  poll(signal, step, (problem) => patch(content, trouble(problem)));
}

const workerRow = (worker) =>
  h(
    "tr",
    { "data-key": worker.name },
    h("td.lead.name", worker.name),
    h("td", worker.device, h("div.quiet.small", worker.hardware)),
    h("td", worker.cores),
    figure(worker.processes),
    h("td", worker.version),
    h("td.quiet.tight", when(worker.started_at)),
    h("td", [...worker.jobs, ...(worker.drained ? ["Drained"] : [])].join(", ") || "Idle"),
  );

const queueRow = (queue) =>
  h(
    "tr",
    { "data-key": queue.name },
    h(
      "td.lead",
      h("div.name", queue.name),
      !queue.workers && h("div.failed.small", "No worker takes from it"),
    ),
    [
      queue.workers,
      queue.running_jobs,
      queue.waiting_jobs,
      queue.running_chunks,
      queue.waiting_chunks,
    ].map(figure),
    h(
      "td.figure",
      queue.oldest_wait_seconds === null
        ? h("span.quiet", "None")
        : duration(queue.oldest_wait_seconds),
    ),
  );
