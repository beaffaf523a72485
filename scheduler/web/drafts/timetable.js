// Whether a new job runs now or on a schedule, and when.

import { h } from "../core/dom.js";
import { choice, field } from "../core/forms.js";

export function timetable() {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const kind = choice(
    { now: "Now", daily: "Every day", cron: "By a cron expression" },
    { onchange },
  );
  const name = h("input", {
    required: true,
    pattern: "[A-Za-z0-9][A-Za-z0-9._\\-]{0,63}",
    value: "nightly",
  });
  const time = h("input", { type: "time", required: true, value: "02:00" });
  const cron = h("input", { required: true, value: "0 2 * * *" });
  const tz = h("input", { required: true, value: zone });
  const keep = h("input", { placeholder: "all" });
  const fields = new Map([
    [name, field("Name of the schedule", name, "Letters, digits, dots and dashes.")],
    [time, field("At", time, "Where an input has `{date}`, a run takes the day before.")],
    [cron, field("Cron expression", cron)],
    [tz, field("Time zone", tz)],
    [keep, field("Keep results for", keep, "Such as `90d`.")],
  ]);

  function onchange() {
    const unused = { now: [...fields.keys()], daily: [cron], cron: [time] }[kind.value];
    for (const [input, element] of fields) element.hidden = input.disabled = unused.includes(input);
  }

  /** A schedule's settings, or null for a job that runs now. */
  function value() {
    if (kind.value === "now") return null;
    const [hour, minute = 0] = time.value.split(":").map(Number);
    const ticks = kind.value === "daily" ? `${minute} ${hour} * * *` : cron.value;
    return { name: name.value, cron: ticks, tz: tz.value.trim(), keep: keep.value.trim() || null };
  }

  onchange();
  return { element: h("div.timetable", field("When", kind), [...fields.values()]), value };
}
