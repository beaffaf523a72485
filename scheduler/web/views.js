// Every view of the page and every tab of a job. Each is loaded when it is first shown.

import { service } from "./core/api.js";

const served = () => !service.local;
const submits = () => served() && !service.read_only;
const administers = () => served() && service.role === "admin";

/**
 * The address `#view=NAME` opens a view, and `#NAME=VALUE` one that is `keyed`. With a `title` it is
 * in the navigation, if `when()` allows; `under` names the entry that is marked instead.
 */
export const VIEWS = [
  { name: "jobs", title: "Jobs", load: () => import("./jobs/jobs.js") },
  { name: "job", keyed: true, under: "jobs", load: () => import("./jobs/job.js") },
  { name: "new", title: "New job", when: submits, load: () => import("./drafts/new-job.js") },
  {
    name: "schedules",
    title: "Schedules",
    when: served,
    load: () => import("./schedules/schedules.js"),
  },
  {
    name: "schedule",
    keyed: true,
    under: "schedules",
    load: () => import("./schedules/schedule.js"),
  },
  { name: "workers", title: "Workers", when: served, load: () => import("./workers/workers.js") },
  {
    name: "projects",
    title: "Projects",
    when: administers,
    load: () => import("./admin/projects.js"),
  },
];

/** Whether one of a job's outputs has one of the roles. */
export const hasRole =
  (...roles) =>
  (job) =>
    Object.values(job.roles).some((role) => roles.includes(role));

/** Whether a job may have read a video. */
const hasFrames = (job) => hasRole("tracks", "events")(job) || job.counts.ok > job.counts.sources;
const hasCounts = (job) => hasFrames(job) && hasRole("events", "boxes", "labels")(job);
const canRecount = (job) => submits() && job.task === "track";

/**
 * The address `#job=ID&tab=NAME` opens a tab, if `when(job)` allows. `count` names one of the job's
 * counts, to show beside the title.
 */
export const TABS = [
  { name: "results", title: "Results", load: () => import("./results/results.js") },
  { name: "video", title: "Video", when: hasFrames, load: () => import("./video/video.js") },
  { name: "counts", title: "Counts", when: hasCounts, load: () => import("./video/counts.js") },
  {
    name: "lines",
    title: "Lines and zones",
    when: canRecount,
    load: () => import("./drafts/count-again.js"),
  },
  {
    name: "evaluation",
    title: "Evaluate",
    when: hasRole("boxes", "labels"),
    load: () => import("./evaluation/evaluation.js"),
  },
  { name: "compare", title: "Compare", load: () => import("./evaluation/comparison.js") },
  {
    name: "search",
    title: "Search",
    when: hasRole("embedding"),
    load: () => import("./search/search.js"),
  },
  {
    name: "duplicates",
    title: "Duplicates",
    when: hasRole("embedding"),
    load: () => import("./search/duplicates.js"),
  },
  {
    name: "failures",
    title: "Failures",
    count: "failed",
    load: () => import("./jobs/failures.js"),
  },
  { name: "skipped", title: "Skipped", count: "skipped", load: () => import("./jobs/skipped.js") },
  { name: "graph", title: "Graph", load: () => import("./jobs/graph.js") },
];
