// A month of a schedule's days, and why each stands as it does.

import { changed, here, link } from "../core/address.js";
import { get, route } from "../core/api.js";
import { h } from "../core/dom.js";
import { capital, counted } from "../core/format.js";
import { stylesheet } from "../core/loading.js";

stylesheet(import.meta.url);

const iso = (date) => date.toISOString().slice(0, 10);
const inWords = (date, parts) => date.toLocaleDateString("en", { ...parts, timeZone: "UTC" });

/** A day of a month such as 2026-03, or of one so many months on. Day 0 is the last of the one before. */
function dayIn(month, day, months = 0) {
  const [year, number] = month.split("-").map(Number);
  return new Date(Date.UTC(year, number - 1 + months, day));
}

/** The month in the address, or else that of the last run, with its days. */
export async function fetchMonth(schedule, signal) {
  const asked = /^[12]\d{3}-(0[1-9]|1[0-2])$/.exec(here().month)?.[0];
  const month = asked ?? (schedule.last_run?.day ?? iso(new Date())).slice(0, 7);
  const span = { first: iso(dayIn(month, 1)), last: iso(dayIn(month, 0, 1)) };
  return { month, days: await get(route("schedules", schedule.name, "days"), span, signal) };
}

/** One word for a day, and the reasons for it. */
function standing({ state, reason, late, job, export: place, delivered }) {
  const good = state === "succeeded";
  const word = !good ? state : late ? "late" : delivered ? "delivered" : state;
  const reasons = [
    reason && capital(reason),
    late > 0 && `${counted(late, "file")} came or changed late, so the day ran again`,
    job && !good && state !== "warning" && "An earlier run's answer stands",
    place && `${delivered ? "Delivered" : "Not delivered"} to ${place}`,
  ];
  return { word, reasons: reasons.filter(Boolean) };
}

export function calendar({ month, days }) {
  const known = new Map(days.map((day) => [day.day, day]));
  const blanks = (dayIn(month, 1).getUTCDay() + 6) % 7;
  const weekdays = Array.from({ length: 7 }, (_, n) =>
    inWords(dayIn(month, 1 + n - blanks), { weekday: "short" }),
  );
  const chosen = known.get(here().day);

  function cell(number) {
    const day = known.get(iso(dayIn(month, number)));
    const style = number === 1 ? { "grid-column-start": blanks + 1 } : {};
    if (!day) return h("li.quiet", { style }, h("span", number));
    const { word } = standing(day);
    const attributes = {
      href: changed({ day: day === chosen ? null : day.day }),
      "data-word": word,
      "aria-label": `${day.day}: ${word}`,
      "aria-current": day === chosen ? "date" : null,
    };
    return h(
      "li",
      { style },
      h("a", attributes, h("span.name", number), h("span.word", capital(word))),
    );
  }

  function account(day) {
    const { word, reasons } = standing(day);
    return h(
      "li",
      { "data-key": day.day, "data-word": word },
      h(
        "div.line",
        h("span.name", `${day.day}: ${capital(word)}`),
        day.job && h("a", { href: link({ job: day.job }) }, "Results"),
      ),
      reasons.map((text) => h("p.small", text)),
    );
  }

  const turn = (text, months) => {
    const href = changed({ month: iso(dayIn(month, 1, months)).slice(0, 7), day: null });
    return h("a.button", { href }, text);
  };
  const notable = days.filter((day) => !["succeeded", "delivered"].includes(standing(day).word));
  const listed = chosen ? [chosen] : notable.toReversed();
  const title = inWords(dayIn(month, 1), { month: "long", year: "numeric" });
  return h(
    "section.calendar",
    { "aria-label": "Days" },
    h("div.line.section", h("h2", title), h("div.tools", turn("Earlier", -1), turn("Later", 1))),
    h(
      "div",
      h(
        "div.week.quiet.small",
        { "aria-hidden": true },
        weekdays.map((name) => h("span", name)),
      ),
      h(
        "ul.week",
        Array.from({ length: dayIn(month, 0, 1).getUTCDate() }, (_, n) => cell(n + 1)),
      ),
    ),
    h(
      "div.accounts",
      { role: "status" },
      listed.length
        ? h("ul", listed.map(account))
        : h(
            "p.quiet",
            days.length
              ? "Every day of this month went well."
              : "It has covered no day of this month.",
          ),
    ),
  );
}
