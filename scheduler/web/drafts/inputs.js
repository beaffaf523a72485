// Chooses a job's inputs: in the service's folders, from this computer, or as typed.

import { get, post } from "../core/api.js";
import { fill, h, patch } from "../core/dom.js";
import { counted, fileName, number } from "../core/format.js";
import { field, pressed, refusals } from "../core/forms.js";
import { poll } from "../core/live.js";
import { fault } from "../core/parts.js";

const MOST_CHIPS = 12;
const MOST_UPLOADS = 5000;

export function inputs(initial, changed, signal) {
  const chosen = new Set(initial);
  const chips = h("ul.chosen", { "aria-label": "Chosen inputs" });
  const sending = h("p.quiet", { role: "status" });
  const problems = refusals();
  const browser = folders(chosen, toggle, signal);
  const picker = h("input", { type: "file", multiple: true, hidden: true, onchange: pick });
  const typed = h("input", {
    spellcheck: "false",
    placeholder: "/cams/{camera}/{date}/",
    onkeydown: (event) => void (event.key === "Enter" && addTyped()),
  });
  let uploads = Promise.resolve();
  let unsent = 0;

  function toggle(path) {
    if (!chosen.delete(path)) chosen.add(path);
    update();
  }

  function update() {
    drawChips();
    browser.draw();
    changed();
  }

  function drawChips() {
    const chip = (path) => {
      const name = path.startsWith("upload://") ? fileName(path) : path;
      const attributes = {
        type: "button",
        "aria-label": `Remove ${name}`,
        onclick: () => toggle(path),
      };
      return h(
        "li",
        { "data-key": path },
        h("button.chip", attributes, h("span.clipped", name), "×"),
      );
    };
    const more = chosen.size - MOST_CHIPS;
    const clear = () => (chosen.clear(), update());
    patch(
      chips,
      [...chosen].slice(0, MOST_CHIPS).map(chip),
      more > 0 &&
        h("li", `and ${number(more)} more `, pressed("Remove all", clear, { class: "plain" })),
    );
  }

  function addTyped() {
    if (typed.value.trim()) chosen.add(typed.value.trim());
    typed.value = "";
    update();
  }

  /** Each is a name, with its folders, and the file. Later ones wait for those under way. */
  function upload(files) {
    if (files.length > MOST_UPLOADS) {
      const advice = `Send at most ${number(MOST_UPLOADS)} files, or put them in a zip.`;
      return fill(problems.element, fault(advice));
    }
    unsent += files.length;
    async function work() {
      let left = files.length;
      try {
        for (const [name, file] of files) {
          signal.throwIfAborted();
          fill(sending, `Sending ${name}; ${counted(unsent, "file")} to go`);
          chosen.add((await post("media", file, { parameters: { name }, signal })).source);
          [left, unsent] = [left - 1, unsent - 1];
          update();
        }
      } finally {
        unsent -= left;
        fill(sending, left > 0 && `${counted(left, "file")} not sent.`);
      }
    }
    uploads = uploads.then(() => problems.run(work));
  }

  function pick() {
    upload([...picker.files].map((file) => [file.name, file]));
    picker.value = "";
  }

  const element = h(
    "div.inputs",
    browser.element,
    h(
      "div.buttons",
      pressed("Send files…", () => picker.click()),
      h("span.quiet", "or drop files and folders here"),
      picker,
    ),
    h("div.typed", field("Or a path, a pattern or a URL", typed), pressed("Add", addTyped)),
    sending,
    problems.element,
    chips,
  );
  for (const type of ["dragover", "dragleave", "drop"])
    element.addEventListener(type, (event) => {
      event.preventDefault();
      element.classList.toggle("over", type === "dragover");
      if (type === "drop") dropped(event.dataTransfer).then(upload);
    });
  drawChips();
  // A path that is typed counts, though it was not added.
  const value = () => [...new Set([...chosen, typed.value.trim()])].filter(Boolean);
  return { element, value, isBusy: () => unsent > 0 };
}

/** The files of a drop. Of its folders, only what is not hidden and may be an image or a video. */
async function dropped({ items }) {
  const found = [];
  async function walk(entry) {
    if (entry.isFile) {
      const file = await new Promise((done, fail) => entry.file(done, fail));
      // A browser knows no type for some kinds of media.
      if (/^(image\/|video\/|$)/.test(file.type)) found.push([entry.fullPath.slice(1), file]);
      return;
    }
    const reader = entry.createReader();
    const next = () => new Promise((done, fail) => reader.readEntries(done, fail));
    for (let some = await next(); some.length && found.length <= MOST_UPLOADS; some = await next())
      for (const inner of some.filter(({ name }) => !/^[.@#]/.test(name))) await walk(inner);
  }
  // The list is void after the first wait.
  const tops = [...items].map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  for (const [entry, file] of tops)
    if (entry?.isDirectory) await walk(entry);
    else if (file) found.push([file.name, file]);
  return found;
}

function folders(chosen, toggle, signal) {
  const [place, list] = [h("div.buttons.place"), h("div")];
  const filter = h("input", {
    type: "search",
    "aria-label": "Part of a name",
    placeholder: "Filter",
  });
  const element = h("div.folders", { hidden: true }, h("div.buttons", place, filter), list);
  let [path, shown] = [null, null];
  let isFirst = true;

  function open(wanted) {
    [path, filter.value] = [wanted, ""];
    filter.focus({ preventScroll: true }); // The button that was pressed is about to go.
    refresh();
  }

  const adding = (target, name, text = "Add") =>
    pressed(chosen.has(target) ? "Remove" : text, () => toggle(target), {
      class: "plain",
      "aria-label": `${chosen.has(target) ? "Remove" : "Add"} ${name}`,
    });

  function entry({ name, path: target, kind }) {
    const label = h("span.clipped", name);
    const title =
      kind === "folder"
        ? h("button.plain", { type: "button", onclick: () => open(target) }, label)
        : label;
    return h(
      "li",
      { "data-key": target },
      title,
      h("span.quiet.small", kind),
      adding(target, name),
    );
  }

  function draw() {
    if (!shown) return;
    const hidden = shown.total - shown.entries.length;
    patch(
      place,
      shown.path
        ? [
            pressed("Up", () => open(shown.parent)),
            h("code", shown.path),
            adding(shown.path, "this folder", "Add this folder"),
          ]
        : h("span.name", "The service's folders"),
    );
    patch(
      list,
      h("ul", { "data-key": shown.path ?? "" }, shown.entries.map(entry)),
      !shown.total && h("p.quiet", "No folders, images or videos here."),
      hidden > 0 &&
        h("p.quiet", `${number(hidden)} more. Filter by name, or add the whole folder.`),
    );
  }

  async function step() {
    shown = await get("folders", { path, containing: filter.value }, signal);
    element.hidden = isFirst && !shown.total;
    const onlyRoot = isFirst && shown.total === 1;
    isFirst = false;
    if (!onlyRoot) return draw();
    path = shown.entries[0].path;
    return 0;
  }

  const refresh = poll(signal, step, (problem) => {
    path = shown?.path;
    draw();
    list.prepend(fault(problem.message));
  });
  filter.oninput = refresh;
  return { element, draw };
}
