// Bar charts of totals: one for each line or zone, or one of the detections by label.

import { h } from "../core/dom.js";
import { capital, number } from "../core/format.js";
import { stylesheet } from "../core/loading.js";
import { table } from "../core/parts.js";

stylesheet(import.meta.url);

const MOST_CHARTS = 12;
const MOST_SERIES = 6;
const KINDS = { forward: ["forward", "backward"], backward: ["forward", "backward"] };

export const cellText = (value) =>
  value?.constructor === Object ? JSON.stringify(value) : `${value ?? ""}`;

/**
 * `steps` are the places along the axis, each with a `key`, a `title`, and perhaps an `href` or a
 * `gap` that says why it has no counts. `keyOf` gives a total's key, and `groupOf` a further split.
 */
export function charts(totals, steps, { axis, keyOf, groupOf = () => null }) {
  const titleOf = (total) =>
    [groupOf(total), total.name ?? "Detections"].filter(Boolean).join(" · ");
  const groups = [...Map.groupBy(totals, titleOf)].sort(([a], [b]) =>
    a.localeCompare(b, "en", { numeric: true }),
  );
  const rest = groups.length - MOST_CHARTS;
  return [
    h(
      "div.charts",
      groups.slice(0, MOST_CHARTS).map(([title, own]) => chart(title, own, steps, axis, keyOf)),
    ),
    rest > 0 && h("p.quiet", `${number(rest)} more charts are not shown.`),
  ];
}

/** The names of the series, and the function that puts a total in one. */
function seriesOf(totals) {
  if (totals[0].kind) {
    const names = [...new Set(totals.flatMap(({ kind }) => KINDS[kind] ?? ["enter", "leave"]))];
    return [names, ({ kind }) => names.indexOf(kind)];
  }
  const sums = new Map();
  for (const { label, count } of totals) sums.set(label, (sums.get(label) ?? 0) + count);
  const labels = [...sums.keys()].sort((a, b) => sums.get(b) - sums.get(a));
  const named = labels.length > MOST_SERIES ? labels.slice(0, MOST_SERIES - 1) : labels;
  const names = [
    ...named.map((label) => label ?? "No label"),
    ...(named === labels ? [] : ["Other labels"]),
  ];
  return [names, ({ label }) => (named.includes(label) ? named.indexOf(label) : named.length)];
}

/** An even number of few digits, so that the middle of the scale is whole too. */
function ceiling(most) {
  const unit = 10 ** Math.max(0, Math.floor(Math.log10(most / 2)));
  return 2 * unit * [1, 2, 3, 4, 5, 6, 8, 10].find((each) => 2 * unit * each >= most);
}

function chart(title, totals, steps, axis, keyOf) {
  const [names, placeOf] = seriesOf(totals);
  const counts = new Map(steps.map(({ key }) => [key, names.map(() => 0)]));
  for (const total of totals)
    if (counts.has(keyOf(total))) counts.get(keyOf(total))[placeOf(total)] += total.count;
  const isStacked = !totals[0].kind; // The two directions do not add up to anything.
  const sum = (values) => values.reduce((a, b) => a + b, 0);
  const top = ceiling(
    Math.max(1, ...[...counts.values()].map((own) => (isStacked ? sum(own) : Math.max(...own)))),
  );
  const color = (index) => `var(--series-${index % MOST_SERIES})`;
  const column = ({ key, title: when, href, gap }) => {
    const said = gap ?? names.map((name, n) => `${name} ${number(counts.get(key)[n])}`).join(", ");
    const bars = counts
      .get(key)
      .map((count, n) =>
        h("span", { style: { height: `${(100 * count) / top}%`, background: color(n) } }),
      );
    return h(
      `${href ? "a" : "div"}.column${gap ? ".gap" : ""}`,
      { href, tabindex: href && -1, title: `${when}: ${said}` },
      bars,
    );
  };
  const line = ({ key, title: when, href, gap }) =>
    h(
      "tr",
      h("td.lead", href ? h("a", { href }, when) : when, gap && h("span.quiet", ` ${gap}`)),
      counts.get(key).map((count) => h("td.figure", gap ? "" : number(count))),
    );
  const ticks = [...new Set([0, steps.length >> 1, steps.length - 1])].map((n) => steps[n]);
  const legend = names.map((name, n) =>
    h(
      "li",
      h("span.key", { style: { background: color(n) } }),
      `${name} `,
      h("strong", number(sum([...counts.values()].map((own) => own[n])))),
    ),
  );
  return h(
    "section.chart",
    { "data-key": title },
    h("div.line", h("h3", title), h("ul.legend", legend)),
    // The table says the same to those who cannot see the bars or point at them.
    h(
      "div.plot",
      { "aria-hidden": true },
      h(
        "div.scale",
        [top, top / 2, 0].map((value) => h("span", number(value))),
      ),
      h(`div.columns${isStacked ? ".stacked" : ""}`, steps.map(column)),
      h(
        "div.ticks",
        ticks.map((step) => h("span", step.tick ?? step.title)),
      ),
    ),
    h(
      "details",
      h("summary.quiet.small", "As a table"),
      table([axis, ...names.map((name) => `#${capital(name)}`)], steps.map(line)),
    ),
  );
}
