// For an admin: projects with their limits, and tokens.

import { get, post, route, service } from "../core/api.js";
import { fill, h, patch } from "../core/dom.js";
import { number } from "../core/format.js";
import { field, form, pressed, refusals } from "../core/forms.js";
import { poll } from "../core/live.js";
import { empty, loading, setTitle, table, trouble } from "../core/parts.js";
import { tokens } from "./tokens.js";

const PAUSE_MS = 5000;
const LISTS = { roots: "Folders", hosts: "Hosts and buckets", export_roots: "Export to" };
const NUMBERS = { max_priority: "Highest priority", upload_room_mb: "Room for uploads, MB" };

export function show(view, signal) {
  setTitle("Projects");
  if (service.role !== "admin")
    return fill(view, empty("This token cannot see projects", "That takes the role admin."));
  const [list, editor] = [h("div", loading()), h("div")];
  const tokenPart = tokens(signal, () => refresh());

  function edit(project) {
    const close = () => (fill(editor), refresh(), view.focus());
    fill(editor, limits(project, close));
    editor.querySelector("input:enabled, textarea").focus();
  }

  function row(project) {
    const places = (key) =>
      h(
        "td",
        project[key]?.length
          ? project[key].map((each) => h("div", h("code", each)))
          : h("span.quiet", project[key] ? "None" : "The service's"),
      );
    const room = project.upload_room_mb === null ? "" : ` of ${number(project.upload_room_mb)}`;
    return h(
      "tr",
      { "data-key": project.name },
      h("td.lead.name", project.name),
      Object.keys(LISTS).map(places),
      h("td.figure", project.max_priority ?? h("span.quiet", "Any")),
      h("td.figure", `${number(project.uploaded_bytes / 2 ** 20)}${room} MB`),
      h(
        "td.actions",
        service.owner &&
          pressed("Change", () => edit(project), { "aria-label": `Change ${project.name}` }),
      ),
    );
  }

  async function step() {
    const projects = await get("projects", {}, signal);
    const headings = ["Project", ...Object.values(LISTS), "#Highest priority", "#Uploads", ""];
    patch(list, table(headings, projects.map(row)));
    tokenPart.offer(projects.map(({ name }) => name));
    return PAUSE_MS;
  }

  const heading = h(
    "div.heading",
    h("h1", "Projects"),
    service.owner && pressed("New project", () => edit({})),
  );
  fill(view, heading, list, editor, tokenPart.element);
  const refresh = poll(signal, step, (problem) => patch(list, trouble(problem)));
}

/** Only what was changed is sent, since the command line may have allowed more than the page can. */
function limits(project, close) {
  const problems = refusals();
  const name = h("input", { required: true, value: project.name, disabled: Boolean(project.name) });
  const lists = Object.keys(LISTS).map((key) => [
    key,
    h("textarea", { rows: 2, spellcheck: "false" }, project[key]?.join("\n")),
  ]);
  const numbers = Object.keys(NUMBERS).map((key) => [
    key,
    h("input", { type: "number", step: "any", value: project[key] }),
  ]);
  const lines = (text) =>
    text
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean);
  const edits = (controls, parse) =>
    controls
      .filter(([, { value, defaultValue }]) => value !== defaultValue)
      .map(([key, { value }]) => [key, value.trim() ? parse(value) : null]);

  async function save() {
    const changes = Object.fromEntries([...edits(lists, lines), ...edits(numbers, Number)]);
    await post(route("projects", name.value.trim()), changes, { method: "PATCH" });
    close();
  }

  return [
    h("h2.section", project.name ? `Limits of ${project.name}` : "New project"),
    form(
      "form.card",
      problems.run,
      save,
      h(
        "div.fields",
        field("Name of the project", name),
        lists.map(([key, control]) =>
          field(LISTS[key], control, "One on each line. Empty for the service's."),
        ),
        numbers.map(([key, control]) => field(NUMBERS[key], control)),
      ),
      problems.element,
      h("div.buttons", h("button.primary", { type: "submit" }, "Save"), pressed("Cancel", close)),
    ),
  ];
}
