// A job's counts tab: its totals, and charts of them over the time of its videos.

import { changed, go, here, link } from "../core/address.js";
import { get } from "../core/api.js";
import { fill, h, patch } from "../core/dom.js";
import { capital, duration, number } from "../core/format.js";
import { poll, successive } from "../core/live.js";
import { empty, loading, note, table, trouble } from "../core/parts.js";
import { isActive } from "../jobs/progress.js";
import { hasRole } from "../views.js";
import { cellText, charts } from "./chart.js";
import { menu, shortNames, videoChooser } from "./choosing.js";

const PERIODS = {
  "1s": 1,
  "2s": 2,
  "5s": 5,
  "15s": 15,
  "1m": 60,
  "5m": 300,
  "15m": 900,
  "1h": 3600,
  "6h": 21600,
  "1d": 86400,
};
const [USUAL_BARS, MOST_BARS, MOST_ROWS] = [40, 200, 200];

export function show(panel, context, signal) {
  const chooser = videoChooser(context, signal, [["", "All"]]);
  const [menus, body] = [h("div.counts-bar"), h("div")];
  const nextSignal = successive(signal);
  fill(panel, menus, body);
  const choose = (name) => (value) => go(changed({ [name]: value || null }), { replace: true });

  async function step(current) {
    const isFirst = !body.querySelector("table");
    const [isGrowing, began] = [isActive(context.job), performance.now()];
    const ask = (route, parameters, how) => get(context.path(route), parameters, current, how);
    const { video = "", by = "", of = "", label } = here();
    const found = await ask("videos", {});
    const longest = video || found.videos.toSorted((a, b) => b.items - a.items)[0]?.source;
    const clip = longest && (await ask("clip", { source: longest, limit: 1 }));
    const periods = Object.keys(PERIODS).filter((each) => clip?.end / PERIODS[each] <= MOST_BARS);
    const usual = periods.find((each) => clip.end / PERIODS[each] <= USUAL_BARS);
    const per = periods.includes(here().per) ? here().per : usual;
    const columns = Object.keys(clip?.rows[0]?.columns ?? {}).map((name) => [
      `columns.${name}`,
      name,
    ]);
    const splits = [["", "Nothing"], ["source", "Video"], ...columns];
    chooser.show(video, found);
    patch(
      menus,
      found.videos.length > 1 && [chooser.element, menu("Split by", splits, by, choose("by"))],
      per &&
        menu(
          "Period",
          periods.map((each) => [each, each]),
          per,
          choose("per"),
        ),
      hasRole("events")(context.job) &&
        menu(
          "Count",
          [
            ["", "Events"],
            ["detections", "Detections"],
          ],
          of,
          choose("of"),
        ),
      label.length > 0 &&
        h(
          "p.quiet",
          `Only ${label.join(", ")}. `,
          h("a", { href: changed({ label: null }) }, "Count all"),
        ),
    );
    const only = found.videos.length === 1 ? longest : video;
    const playing = only && { job: context.job.id, video: only };
    function draw(totals, timed) {
      const groupOf = grouping(totals, by);
      const counting = h("p.loading", { role: "status" }, "Counting over time…");
      patch(
        body,
        note(gap(context.job)),
        totals.length
          ? [
              timed ? overTime(timed, PERIODS[per], clip?.end, groupOf, playing) : counting,
              sums(totals, groupOf),
            ]
          : empty(isGrowing ? "Nothing has been counted yet" : "Nothing was counted"),
      );
    }
    // The sums are at hand. Periods and tracks take a pass over the rows, and join them later.
    const asked = { source: video, by, of, label, tracks: false };
    const totals = await ask("totals", asked);
    if (isFirst) draw(totals);
    const tracks = hasRole("tracks")(context.job) && totals.some(({ kind }) => !kind);
    const finer =
      per || tracks ? await ask("totals", { ...asked, per, tracks }, { patient: true }) : [];
    draw(tracks ? withTracks(totals, finer, by) : totals, per ? finer : []);
    // Counting a large job takes a while, and must leave the service time for the job itself.
    return isGrowing ? Math.max(2000, 5 * (performance.now() - began)) : undefined;
  }

  function follow() {
    const current = nextSignal();
    fill(body, loading());
    poll(
      current,
      () => step(current),
      (problem) => fill(body, trouble(problem)),
    );
  }
  return { follow };
}

function withTracks(totals, finer, by) {
  const [groupOf, sums] = [grouping(totals, by), new Map()];
  const keyOf = (total) => JSON.stringify([groupOf(total), total.label]);
  for (const each of finer)
    sums.set(keyOf(each), (sums.get(keyOf(each)) ?? 0) + (each.new_tracks ?? each.tracks));
  return totals.map((total) => ({ ...total, tracks: sums.get(keyOf(total)) ?? 0 }));
}

function gap({ state, counts }) {
  if (state === "cancelled") return "The job was cancelled, so the counts may be too low.";
  return counts.failed > 0 && "Some items failed, so the counts may be too low.";
}

/** The function that names what a total was split by. */
export function grouping(totals, by) {
  if (!by) return () => null;
  const key = [by, by.replace(/^columns\./, "")].find((name) => name in (totals[0] ?? {}));
  if (by !== "source") return (total) => cellText(total[key]) || "None";
  const sources = [...new Set(totals.map(({ source }) => source))];
  const names = new Map(shortNames(sources).map((name, index) => [sources[index], name]));
  return ({ source }) => names.get(source) ?? source;
}

function overTime(totals, seconds, end, groupOf, playing) {
  const timed = totals.filter(({ start }) => start !== null);
  if (!timed.length) return null;
  const last = timed.reduce((most, { start }) => Math.max(most, start), end);
  const steps = Array.from({ length: Math.floor(last / seconds) + 1 }, (_, index) => {
    const key = index * seconds;
    const href = playing ? link({ ...playing, tab: "video", t: key }) : null;
    return { key, href, tick: time(key), title: `${time(key)} to ${time(key + seconds)}` };
  });
  return charts(timed, steps, { axis: "Time in the video", keyOf: ({ start }) => start, groupOf });
}

function time(seconds) {
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  const two = (value) => `${value}`.padStart(2, "0");
  return `${hours ? `${hours}:${two(minutes)}` : minutes}:${two(seconds % 60)}`;
}

function sums(totals, groupOf) {
  const has = (key) => totals.some((total) => (total[key] ?? null) !== null);
  const stay = (key) => (total) => total[key] !== null && duration(total[key]);
  const columns = [
    groupOf(totals[0]) && ["Of", groupOf],
    has("name") && ["Line or zone", ({ name }) => name],
    has("kind") && ["Kind", ({ kind }) => capital(kind)],
    ["Label", ({ label }) => label ?? "No label"],
    ["#Count", ({ count }) => number(count)],
    has("tracks") && ["#Tracks", ({ tracks }) => number(tracks)],
    has("dwell_mean") && ["#Mean stay", stay("dwell_mean")],
    has("dwell_max") && ["#Longest stay", stay("dwell_max")],
  ].filter(Boolean);
  const cell = (heading, index) => (heading[0] === "#" ? "td.figure" : index ? "td" : "td.lead");
  const row = (total) =>
    h(
      "tr",
      columns.map(([heading, of], index) => h(cell(heading, index), of(total))),
    );
  const rest = totals.length - MOST_ROWS;
  return [
    h("h2.section", "Totals"),
    table(
      columns.map(([heading]) => heading),
      totals.slice(0, MOST_ROWS).map(row),
    ),
    rest > 0 && h("p.quiet", `and ${number(rest)} more, which \`skerry totals\` gives`),
  ];
}
