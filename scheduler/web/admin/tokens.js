// The tokens that an admin can see, and the form that makes one.

import { get, post, route, service } from "../core/api.js";
import { fill, h, patch } from "../core/dom.js";
import { when } from "../core/format.js";
import { choice, copyable, field, form, pressed, refusals } from "../core/forms.js";
import { poll } from "../core/live.js";
import { ask, attempt, loading, table, trouble } from "../core/parts.js";

const PAUSE_MS = 5000;
const DAY_MS = 86_400_000;
const ROLES = { submit: "Submit jobs", read: "Only read", metrics: "Only metrics", admin: "Admin" };
const LIVES = { 90: "In 90 days", 30: "In 30 days", 365: "In a year", "": "Never" };

const lasting = ({ owner, name }) =>
  owner && name.startsWith("link-") ? "When the service stops" : "Never";

export function tokens(signal, changed) {
  const [list, secret] = [h("div", loading()), h("div", { role: "status" })];
  const problems = refusals();
  const name = h("input", { required: true, spellcheck: "false" });
  const [role, life, project] = [choice(ROLES), choice(LIVES), h("select")];
  life.value = 90;

  async function create() {
    const expires_at = life.value ? new Date(Date.now() + life.value * DAY_MS) : null;
    const asked = {
      name: name.value.trim(),
      role: role.value,
      project: project.value || null,
      expires_at,
    };
    const made = await post("tokens", asked);
    name.value = "";
    fill(
      secret,
      h("p", `Copy the token ${made.name} now. It cannot be shown again.`),
      copyable("New token", made.secret),
    );
    refresh();
    changed();
  }

  async function revoke(token) {
    if (
      !(await ask(`Revoke the token ${token.name}? Whatever uses it is refused at once.`, "Revoke"))
    )
      return;
    await attempt(() => post(route("tokens", token.name), undefined, { method: "DELETE" }));
    fill(secret);
    refresh();
  }

  const row = (token) =>
    h(
      "tr",
      { "data-key": token.name },
      h("td.lead.name", token.name),
      h("td", token.project),
      h("td", token.owner ? "The service's own" : ROLES[token.role]),
      h("td", when(token.created_at)),
      h("td", token.expires_at ? when(token.expires_at) : h("span.quiet", lasting(token))),
      h(
        "td.actions",
        pressed("Revoke", () => revoke(token), { "aria-label": `Revoke ${token.name}` }),
      ),
    );

  async function step() {
    const found = await get("tokens", {}, signal);
    patch(list, table(["Token", "Project", "Role", "Made", "Expires", ""], found.map(row)));
    return PAUSE_MS;
  }

  const refresh = poll(signal, step, (problem) => patch(list, trouble(problem)));
  const fields = [
    field("Name of the token", name),
    field("Project", project),
    field("Role", role),
    field("Expires", life),
  ];
  const element = h(
    "section",
    h("h2.section", "Tokens"),
    list,
    h("h2.section", "New token"),
    form(
      "form.card",
      problems.run,
      create,
      h("div.fields", fields),
      problems.element,
      h("div.buttons", h("button.primary", { type: "submit" }, "Make token")),
      secret,
    ),
  );
  const option = (each) =>
    h("option", { "data-key": each, selected: each === service.project }, each);
  return { element, offer: (names) => patch(project, names.map(option)) };
}
