// The form that says what to score against. What it is given goes into the address.

import { go, here, link } from "../core/address.js";
import { post, service } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { stylesheet } from "../core/loading.js";
import { attempt } from "../core/parts.js";

stylesheet(import.meta.url);

const lines = (text) => (text ?? "").split("\n").flatMap((line) => line.trim() || []);

/** The part of the address that an evaluation depends on, as the API takes it. */
export function scoring() {
  const { truth, only, rename } = here();
  return { truth, label: lines(only), rename: lines(rename) };
}

export const field = (name, control) => h("label", h("span", name), control);

/** `first` is a further field, whose control has a name. `again` is called to repeat the same. */
export function truthForm(verb, { first, optional = false, again }) {
  const truth = h("input", {
    name: "truth",
    required: !optional,
    autocomplete: "off",
    spellcheck: "false",
    placeholder: "/data/instances.json",
  });
  const only = h("textarea", { name: "only", rows: 2, placeholder: "person" });
  const rename = h("textarea", { name: "rename", rows: 2, placeholder: "tv=monitor" });
  const file = h("input", {
    type: "file",
    accept: ".json,.txt,.zip",
    hidden: true,
    onchange: send,
  });
  const status = h("span.quiet.small", { role: "status" });
  const more = h(
    "details",
    h("summary", "Classes"),
    h(
      "div.row",
      field("Score only these, one on each line", only),
      field("Rename labels, as LABEL=CLASS", rename),
    ),
  );
  const element = h(
    "form.truth-form",
    { onsubmit },
    h(
      "div.row",
      first,
      field(optional ? "Truth, if you have one" : "Truth", truth),
      !(service.read_only || service.local) &&
        h("button", { type: "button", onclick: () => file.click() }, "Upload…"),
      h("button.primary", verb),
    ),
    h(
      "p.quiet.small",
      "The path of a COCO file, a YOLO data.yaml or a MOT gt.txt, or of a .zip with one. ",
      "Or one of the job’s columns, or “folders”. ",
      status,
    ),
    more,
    file,
  );

  function onsubmit(event) {
    event.preventDefault();
    const { job, tab } = here();
    const given = [...new FormData(element)].map(([name, value]) => [name, value.trim()]);
    const address = link({ job, tab, ...Object.fromEntries(given) });
    again();
    go(address, { replace: address === location.hash });
  }

  async function send() {
    const [chosen] = file.files;
    if (!chosen) return;
    fill(status, `Uploading ${chosen.name}…`);
    await attempt(async () => {
      truth.value = (await post("media", chosen, { parameters: { name: chosen.name } })).source;
      element.requestSubmit();
    });
    file.value = "";
    fill(status);
  }

  function follow() {
    for (const control of element.querySelectorAll("[name]"))
      control.value = here()[control.name] ?? "";
    more.open ||= Boolean(only.value || rename.value);
  }

  return { element, follow };
}
