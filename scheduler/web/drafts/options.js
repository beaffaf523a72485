// The form for a task's options, made from their JSON schema.

import { h } from "../core/dom.js";
import { capital } from "../core/format.js";
import { choice, field } from "../core/forms.js";
import { regions } from "./regions.js";

const DRAWN = ["lines", "zones"];

/** `jobOf()` gives the job whose frame is drawn on. Only what differs from a default is kept. */
export function options(schema, values, jobOf, changed) {
  const names = Object.keys(schema.properties ?? {});
  const drawing = DRAWN.every((name) => names.includes(name)) && regions(values, jobOf, changed);
  const controls = names
    .filter((name) => !(drawing && DRAWN.includes(name)))
    .map((name) => {
      const property = schema.properties[name];
      const {
        element,
        read,
        hint = "",
      } = control(formsOf(property, schema), property.default, values[name]);
      const label = capital(name.replaceAll("_", " "));
      return {
        name,
        read,
        element: field(label, element, `${property.description ?? ""} ${hint}`),
      };
    });
  const value = () => ({
    ...Object.fromEntries(controls.map(({ name, read }) => [name, read()])),
    ...(drawing && drawing.value()),
  });
  const fields =
    controls.length > 0 &&
    h(
      "div.fields",
      controls.map(({ element }) => element),
    );
  return { element: h("div.options", fields, drawing?.element), value };
}

/** The schemas that a value may have, but for null. */
function formsOf(property, schema) {
  if (property.$ref) return formsOf(schema.$defs[property.$ref.split("/").at(-1)], schema);
  if (property.anyOf) return property.anyOf.flatMap((each) => formsOf(each, schema));
  return property.type === "null" ? [] : [property];
}

/** `read` gives undefined for an option that is left alone. */
function control([form, ...others], usual, value) {
  const unlessUsual = (given) => (given === "" || given === usual ? undefined : given);
  if (form.enum && !others.length) {
    const element = choice({
      ...(usual === null && { "": "" }),
      ...Object.fromEntries(form.enum.map((each) => [each, each])),
    });
    element.value = value ?? usual ?? "";
    return { element, read: () => unlessUsual(element.value) };
  }
  if (form.type === "boolean") {
    const element = h("input", { type: "checkbox", checked: value ?? usual ?? false });
    return { element, read: () => unlessUsual(element.checked) };
  }
  if (["number", "integer"].includes(form.type)) {
    const [min, max] = [form.minimum ?? form.exclusiveMinimum, form.maximum];
    const step = form.type === "integer" ? 1 : "any";
    const element = h("input", { type: "number", min, max, step, placeholder: usual, value });
    return { element, read: () => (element.value === "" ? undefined : element.valueAsNumber) };
  }
  const written = (each) => [each ?? ""].flat().join(", ");
  const element = h("input", { placeholder: written(usual), value: written(value) });
  // A list that is left as it came stays a list, since its entries may have commas.
  const read = () =>
    element.value === written(value) ? (value ?? undefined) : element.value.trim() || undefined;
  return { element, read, hint: form.type === "array" ? "Put commas between several." : "" };
}
