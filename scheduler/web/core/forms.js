// The parts of a form.

import { Problem } from "./api.js";
import { fill, h } from "./dom.js";
import { capital } from "./format.js";
import { stylesheet } from "./loading.js";
import { fault } from "./parts.js";

stylesheet(import.meta.url);

let made = 0;

/** Text in which `code` is marked as in the schemas' descriptions. */
export const prose = (text) =>
  text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

/** A control with its label, and a hint that a screen reader says after it. */
export function field(label, control, hint) {
  control.id = `field-${(made += 1)}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return h(
    "div.field",
    h("label", { for: control.id }, label),
    control,
    hint && h("span.quiet.small", { id: `${control.id}-hint` }, prose(hint)),
  );
}

export const choice = (values, attributes = {}) =>
  h(
    "select",
    attributes,
    Object.entries(values).map(([value, text]) => h("option", { value }, text)),
  );

export const pressed = (text, onclick, attributes = {}) =>
  h("button", { type: "button", onclick, ...attributes }, text);

/**
 * A place for the service's refusals, which stay until the next try, and `run(work)`, which does
 * one thing at a time. So a double click submits once.
 */
export function refusals() {
  const element = h("div", { role: "alert" });
  let busy = false;
  async function run(work) {
    if (busy) return;
    busy = true;
    fill(element);
    try {
      await work();
    } catch (error) {
      if (error.name === "AbortError") return;
      if (!(error instanceof Problem)) throw error;
      fill(element, fault(capital(error.message)));
    } finally {
      busy = false;
    }
  }
  return { element, run };
}

/** A form that runs `work` in place of sending itself. */
export function form(selector, run, work, ...children) {
  function onsubmit(event) {
    event.preventDefault();
    run(work);
  }
  return h(selector, { onsubmit }, children);
}

/** The same form, which only its button sends: Enter in a field must not start hours of work. */
export function deliberate(element) {
  element.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target.matches("input, select")) event.preventDefault();
  });
  return element;
}

/** Text to take elsewhere. One click selects all of it. */
export const copyable = (label, text) =>
  h("pre.copyable", { tabindex: 0, role: "group", "aria-label": label }, h("code", text));
