// The workers with their devices, and the queues that they take from.

import { link } from "../core/address.js";
import { get } from "../core/api.js";
import { fill, h, patch } from "../core/dom.js";
import { duration, when } from "../core/format.js";
import { poll } from "../core/live.js";
import { empty, figure, loading, note, setTitle, table, trouble } from "../core/parts.js";

export function show(view, signal) {
  const content = h("div", loading());
  const [flower, notice] = [h("div.tools"), h("div")];
  setTitle("Workers");
  fill(view, h("div.heading", h("h1", "Workers"), flower), notice, content);
  async function step() {
    const [workers, queues, running, now] = await Promise.all([
      get("workers", {}, signal),
      get("queues", {}, signal),
      get("jobs", { state: "running" }, signal),
      get("service", {}, signal),
    ]);
    patch(flower, now.flower_url && flowerLink(now));
    patch(notice, note(now.notice));
    patch(
      content,
      workers.length
        ? table(
            ["Worker", "Device", "Cores", "#Processes", "Version", "Started", "Job"],
            workers.map((worker) => workerRow(worker, running)),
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

const isLoopback = (host) => /^(localhost|127(\.\d+){3}|\[::1\])$/.test(host);

/** The service knows Flower by its own machine's name for itself, which is no use from another. */
function flowerLink({ flower_url, flower_on_every_address, flower_login }) {
  const url = new URL(flower_url);
  if (flower_on_every_address) url.hostname = location.hostname;
  else if (isLoopback(url.hostname) && !isLoopback(location.hostname))
    return h(
      "p.quiet.small",
      `Flower listens only on the service's own machine, at ${url.host}. Log in ${flower_login}. `,
      "If a proxy serves it, set SKERRY_FLOWER_URL.",
    );
  return [
    h("p.quiet.small", `Log in ${flower_login}.`),
    h("a.button", { href: url.href, target: "_blank", rel: "noreferrer" }, "Open Flower ↗"),
  ];
}

function doing({ jobs, drained }, running) {
  const name = (id) => running.find((job) => job.id === id)?.name ?? id;
  const links = jobs.map((id) => h("div", h("a", { href: link({ job: id }) }, name(id))));
  return [links, drained ? "Drained" : !jobs.length && "Idle"];
}

const workerRow = (worker, running) =>
  h(
    "tr",
    { "data-key": worker.name },
    h("td.lead.name", worker.name),
    h("td", worker.device, h("div.quiet.small", worker.hardware)),
    h("td", worker.cores),
    figure(worker.processes),
    h("td", worker.version),
    h("td.quiet.tight", when(worker.started_at)),
    h("td", doing(worker, running)),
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
