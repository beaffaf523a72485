// Numbers, times and names in words.

import { h } from "./dom.js";

export const number = (value) =>
  value.toLocaleString("en", { maximumFractionDigits: value < 100 ? 1 : 0 });
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const fileName = (source) => source.split("/").findLast(Boolean) ?? source;

/** Never more than it is, so that a filter at the figure that an item shows keeps that item. */
export function score(value, digits = 2) {
  if (value === null || value === undefined) return "";
  const rounded = value.toFixed(digits);
  return Number(rounded) > value ? (rounded - 10 ** -digits).toFixed(digits) : rounded;
}

export function duration(seconds) {
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 9.95) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}

/** A position in a video, as 1:05.20. */
export function clock(seconds) {
  const hundredths = Math.round(seconds * 100);
  return `${Math.floor(hundredths / 6000)}:${((hundredths % 6000) / 100).toFixed(2).padStart(5, "0")}`;
}

const RELATIVE = new Intl.RelativeTimeFormat("en");
const EXACT = {
  year: "numeric",
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
  timeZoneName: "short",
};
const UNITS = { day: 86400, hour: 3600, minute: 60 };

export const exactly = (moment) => new Date(moment).toLocaleString([], EXACT);

/** "3 hours ago", with the time itself as its title. */
export function when(moment) {
  const ahead = (new Date(moment) - Date.now()) / 1000;
  const unit = Object.keys(UNITS).find((name) => Math.abs(ahead) >= UNITS[name]);
  const soon = ahead > 5 ? "within a minute" : "just now";
  const text = unit ? RELATIVE.format(Math.round(ahead / UNITS[unit]), unit) : soon;
  return h("time", { datetime: moment, title: exactly(moment) }, text);
}

/** Which frame or page of its source a row is; nothing for a photo. */
export function position({ frame, time }) {
  if (time !== null) return frame < 0 ? clock(time) : `frame ${frame} · ${clock(time)}`;
  return frame > 0 ? `page ${frame + 1}` : "";
}
