// The small pieces that views share.

import { Problem, post } from "./api.js";
import { h } from "./dom.js";
import { capital, number } from "./format.js";
import { toast } from "./notices.js";

export const badge = (state, tone = state) =>
  h("span.badge", { "data-state": tone }, capital(state));
export const loading = () => h("p.loading", { role: "status" }, "Loading…");
export const empty = (title, ...advice) =>
  h(
    "div.empty",
    h("h2", title),
    advice.map((line) => line && h("p", line)),
  );
export const trouble = (problem) => empty("This could not be loaded", capital(problem.message));
export const note = (text) => text && h("p.note", capital(text));
export const fault = (text) => text && h("p.note.bad", text);
export const figure = (value) => h("td.figure", value ? number(value) : h("span.quiet", "0"));

/** A link to another page of a list. */
export const pageLink = (text, href) =>
  h("a.button", { href, onclick: () => scrollTo(0, 0) }, text);

export function setTitle(text) {
  document.title = `${text} · Skerry`;
}

/** A share from 0 to 1 as a bar, beside a text that says the same. */
export const bar = (share, color) =>
  h(
    "span.bar",
    { "aria-hidden": true },
    h("span", { style: { width: `${share * 100}%`, ...(color && { background: color }) } }),
  );

/** Names and values. A pair with no value is left out. */
export const facts = (pairs, kind = "facts") =>
  h(
    `dl.${kind}`,
    pairs.map(([name, value]) => (value || value === 0) && h("div", h("dt", name), h("dd", value))),
  );

/** Rows under headings; one that starts with # is of figures. In a narrow window, rows are cards. */
export function table(headings, rows) {
  const names = headings.map((heading) => heading.replace("#", ""));
  for (const row of rows)
    [...row.cells].forEach((cell, column) => (cell.dataset.heading = names[column]));
  const head = headings.map((heading, column) =>
    h(heading[0] === "#" ? "th.figure" : "th", { scope: "col" }, names[column]),
  );
  return h("div.sheet", h("table", h("thead", h("tr", head)), h("tbody", rows)));
}

export { toast };

/** Whether the user says `verb` to a question. */
export function ask(question, verb, { refusal = "Back" } = {}) {
  const choice = (kind, text, value) =>
    h(kind, { type: "button", onclick: () => dialog.close(value) }, text);
  const dialog = h(
    "dialog.question",
    { role: "alertdialog", "aria-label": question },
    h("p", question),
    h("div.tools", choice("button", refusal, ""), choice("button.primary", verb, "yes")),
  );
  const leave = () => dialog.close();
  document.body.append(dialog);
  dialog.showModal();
  addEventListener("hashchange", leave);
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      removeEventListener("hashchange", leave);
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    }),
  );
}

/** Do what the user asked for, and say so if the service refuses. */
export async function attempt(work) {
  try {
    await work();
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    if (error.status !== 401) toast(error.message);
  }
}

const underWay = new Set();

/**
 * A button that posts to a route, once `confirm` agrees if there is one. It is not disabled
 * meanwhile, which would take its focus.
 */
export function action(text, path, done, { confirm, ...attributes } = {}) {
  async function onclick(event) {
    // The second click of a pair would land on the button that has taken this one's place.
    if (underWay.has(path) || event.detail > 1) return;
    if (confirm && !(await confirm())) return;
    underWay.add(path);
    await attempt(() => post(path));
    underWay.delete(path);
    done();
  }
  return h("button", { type: "button", onclick, ...attributes }, text);
}
