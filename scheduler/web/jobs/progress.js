// How far a job has come, and what can be done to it.

import { link } from "../core/address.js";
import { route, service } from "../core/api.js";
import { h } from "../core/dom.js";
import { counted, duration, number } from "../core/format.js";
import { action, ask, badge, bar } from "../core/parts.js";

const WINDOW_SECONDS = 15;
const sightings = new Map();

export const isActive = (job) => job.state === "queued" || job.state === "running";
const itemsOf = (job) => job.counts.ok + job.counts.failed;

/** Items a second and seconds left, from the moments at which the counts were seen to change. */
export function pace(job) {
  const now = { at: job.seconds, items: itemsOf(job), done: job.progress * job.counts.sources };
  if (job.state !== "running") sightings.delete(job.id);
  if (!now.at || !now.items || job.state === "queued") return {};
  if (job.state !== "running") return { rate: now.items / now.at };
  const seen = sightings.get(job.id) ?? [];
  sightings.set(job.id, seen);
  if (now.items < seen.at(-1)?.items || now.at < seen.at(-1)?.at) seen.length = 0; // It was retried.
  if (now.items !== seen.at(-1)?.items) seen.push(now);
  while (seen.length > 2 && now.at - seen[1].at > WINDOW_SECONDS) seen.shift();
  const first = seen.length > 1 ? seen[0] : { at: 0, items: 0, done: 0 };
  const last = now.at - seen.at(-1).at > WINDOW_SECONDS ? now : seen.at(-1); // A stall must show.
  const span = last.at - first.at;
  const known = job.listed && last.done > first.done;
  return {
    rate: (last.items - first.items) / span,
    left: known ? ((job.counts.sources - last.done) * span) / (last.done - first.done) : undefined,
  };
}

export const files = ({ counts, listed }) =>
  `${number(counts.sources_done)} of ${number(counts.sources)}${listed ? "" : "+"}`;

export function progress(job) {
  const { rate, left } = pace(job);
  const unit = itemsOf(job) > job.counts.sources_done ? "frame" : "item";
  const words = [
    `${files(job)} files`,
    unit === "frame" && `${counted(itemsOf(job), unit)} · ${Math.floor(100 * job.progress)}%`,
    rate && `${number(rate)} ${unit}s/s`,
    left && `${duration(Math.ceil(left))} left`,
  ];
  const text = job.state === "queued" ? waiting(job) : words.filter(Boolean).join(" · ");
  return h("div.progress", bar(job.progress), h("span.quiet.small", text));
}

function waiting({ notice, counts }) {
  if (notice) return "Waiting";
  return counts.sources ? "Waiting for a worker" : "Waiting for its files to be listed";
}

/** Green only if nothing failed. A stored job may be called succeeded though nothing did. */
export function stateBadge({ state, counts }) {
  if (state !== "succeeded" || !counts.failed) return badge(state);
  return counts.ok ? badge(state, "warning") : badge("failed");
}

export const jobLink = (id, isDeleted) =>
  isDeleted
    ? h("span.quiet", h("code", id), " (deleted)")
    : h("a", { href: link({ job: id }) }, h("code", id));

/** Cancel or Retry, where the service would accept it. */
export function control(job, done) {
  if (service.read_only || service.local) return null;
  const button = (text, verb, confirm) =>
    action(text, route("jobs", job.id, verb), done, {
      confirm,
      "aria-label": `${text} ${job.name}`,
    });
  const question = `Cancel the job “${job.name}” (${job.id})? Its finished items are kept.`;
  if (isActive(job))
    return button("Cancel", "cancel", () =>
      ask(question, "Cancel the job", { refusal: "Keep it" }),
    );
  return (
    !job.local && (job.state !== "succeeded" || job.counts.failed > 0) && button("Retry", "retry")
  );
}
