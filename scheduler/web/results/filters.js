// The filters beside the gallery, with the label counts and the histogram of scores.

import { NO_FILTER, changed, go, isFiltered, resultFilter } from "../core/address.js";
import { get } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { counted, number, score } from "../core/format.js";
import { poll } from "../core/live.js";
import { stylesheet } from "../core/loading.js";
import { bar, fault } from "../core/parts.js";
import { isActive } from "../jobs/progress.js";
import { colorOf } from "./picture.js";

stylesheet(import.meta.url);

const LABELS_SHOWN = 12;
const SUMMARY_MS = 3000;
const set = (changes) => go(changed(changes), { replace: true });

export function filters(context, signal) {
  let summary = { labels: [], scores: [] };
  let matches = null;
  const [status, labels, bins, problem] = [
    h("div.segments"),
    h("div.labels"),
    h("div.histogram"),
    h("div"),
  ];
  const search = h("input", {
    type: "search",
    placeholder: "Find a label",
    "aria-label": "Find a label",
    oninput: draw,
  });
  const least = h("output");
  const slider = h("input", {
    type: "range",
    min: 0,
    max: 1,
    step: 0.01,
    "aria-label": "Lowest score",
    oninput: () => drawScores(slider.valueAsNumber),
    onchange: () => set({ min_score: slider.valueAsNumber || null }),
  });
  const group = (title, ...content) => h("div", { role: "group", "aria-label": title }, content);
  const labelGroup = group("Labels", h("h2", "Labels"), search, labels);
  const scoreGroup = group(
    "Scores",
    h("h2", "Score", least),
    bins,
    slider,
    h("div.axis", h("span", "0"), h("span", "0.5"), h("span", "1")),
  );
  const element = h(
    "aside.filters",
    { "aria-label": "Filters" },
    group("Status", h("h2", "Status"), status),
    labelGroup,
    scoreGroup,
    problem,
  );

  function draw() {
    const filter = resultFilter();
    const choice = (text, value) =>
      h(
        "button",
        {
          type: "button",
          "aria-pressed": filter.status === value,
          onclick: () => set({ status: value, cause: null }),
        },
        text,
      );
    patch(status, choice("All"), choice("Ok", "ok"), choice("Failed", "failed"));
    drawLabels(filter.label);
    if (!slider.matches(":active")) slider.value = filter.min_score ?? 0;
    drawScores(slider.matches(":active") ? slider.valueAsNumber : Number(filter.min_score ?? 0));
  }

  /** A label that the filter leaves no detection of stays, so that it can be chosen or dropped. */
  function labelCounts() {
    const counts = new Map(
      summary.labels.map(({ label, count }) => [label, matches?.labels ? 0 : count]),
    );
    for (const [label, count] of matches?.labels ?? []) counts.set(label, count);
    counts.delete("");
    return [...counts]
      .map(([label, count]) => ({ label, count }))
      .sort((a, b) => b.count - a.count);
  }

  function drawLabels(chosen) {
    const known = labelCounts();
    const found = known.filter(({ label }) =>
      label.toLowerCase().includes(search.value.toLowerCase()),
    );
    const listed = found.filter(({ label }, rank) => rank < LABELS_SHOWN || chosen.includes(label));
    const most = known.reduce((highest, { count }) => Math.max(highest, count), 1);
    const entry = ({ label, count }) => {
      const pressed = chosen.includes(label);
      const onclick = () =>
        set({ label: pressed ? chosen.filter((other) => other !== label) : [...chosen, label] });
      return h(
        "button",
        { type: "button", "data-key": label, "aria-pressed": pressed, title: label, onclick },
        h("span.clipped", label),
        " ",
        h("span.quiet", number(count), matches?.labels && matches.partial && "+"),
        bar(count / most, colorOf(label)),
      );
    };
    const rest = found.length - listed.length;
    labelGroup.hidden = !known.length;
    search.hidden = known.length <= LABELS_SHOWN;
    patch(
      labels,
      listed.map(entry),
      rest > 0 && h("p.quiet.small", `and ${number(rest)} more`),
      !found.length && h("p.quiet.small", "No such label"),
    );
  }

  function drawScores(lowest) {
    const most = Math.max(0, ...summary.scores);
    scoreGroup.hidden = !most;
    patch(least, lowest ? `${score(lowest)} or more` : "any");
    // The slider does the same by keyboard, and spares it twenty stops.
    const bin = (count, index, { length }) => {
      const [from, to] = [index / length, (index + 1) / length];
      const title = `${from.toFixed(2)} to ${to.toFixed(2)}: ${counted(count, "detection")}`;
      const onclick = () => set({ min_score: from === lowest ? null : from || null });
      const height = count ? `max(2px, ${(100 * count) / most}%)` : "0";
      return h(
        to > lowest ? "button.kept" : "button",
        { type: "button", tabindex: -1, title, onclick },
        h("span", { style: { height } }),
      );
    };
    patch(bins, summary.scores.map(bin));
  }

  let settled = false;
  async function step() {
    settled = !isActive(context.job);
    summary = await get(context.path("summary"), {}, signal);
    draw();
    return settled ? undefined : SUMMARY_MS;
  }
  const wake = poll(signal, step, ({ message }) => patch(problem, fault(message)));
  return {
    element,
    follow: draw,
    refresh: () => !isActive(context.job) && !settled && wake(),
    counted(found) {
      matches = found;
      draw();
    },
  };
}

/** The filters in force, each of which a click removes. */
export function chips() {
  if (!isFiltered()) return null;
  const { label, min_score, status, source, cause } = resultFilter();
  const chip = (text, changes) =>
    h(
      "button.chip",
      {
        type: "button",
        title: text,
        "aria-label": `Remove the filter ${text}`,
        onclick: () => set(changes),
      },
      h("span.clipped", text),
      "×",
    );
  return [
    label.map((one) => chip(one, { label: label.filter((other) => other !== one) })),
    min_score && chip(`score ≥ ${min_score}`, { min_score: null }),
    status && chip(status, { status: null }),
    source && chip(source, { source: null }),
    cause && chip(cause, { cause: null }),
    h("button.plain", { type: "button", onclick: () => set(NO_FILTER) }, "Clear filters"),
  ];
}
