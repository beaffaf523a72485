// The menu that downloads a job's rows.

import { isFiltered, resultFilter } from "../core/address.js";
import { get } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { attempt } from "../core/parts.js";
import { FORMATS } from "../tables.js";

export function exportMenu(context, signal) {
  const list = h("div.choices");
  const opener = h("summary.button", { onclick: draw }, "Export");
  const menu = h("details.menu", { onkeydown }, opener, list);

  function draw() {
    const present = [...Object.values(context.job.roles ?? {}), context.hasVideo && "video"];
    const choices = FORMATS.filter(({ only }) => !only || present.includes(only)).map(
      ({ format, name, use }) =>
        h(
          "button.plain",
          { type: "button", onclick: () => download(format) },
          name,
          h("span.quiet.small", use),
        ),
    );
    fill(
      list,
      h("p.quiet.small", isFiltered() ? "Only the items that match the filters" : "All items"),
      choices,
    );
  }

  function close() {
    menu.open = false;
    opener.focus();
  }

  function onkeydown(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape") close();
    if (!step || !menu.open) return;
    event.preventDefault();
    const stops = [opener, ...list.querySelectorAll("button")];
    stops.at((stops.indexOf(event.target) + step) % stops.length).focus();
  }

  // The browser follows the link itself, so the file streams to disk and never fills the page's memory.
  const download = (format) =>
    attempt(async () => {
      close();
      const several =
        format === "video" && context.job.counts.sources > 1 && !resultFilter().source;
      const { url } = await get(context.path("export-link"), {
        format: several ? "videos" : format,
        ...resultFilter(),
      });
      h("a", { href: url.replace(/^\/v1\//, "v1/"), download: "" }).click();
    });

  for (const type of ["click", "focusin"]) {
    document.addEventListener(type, (event) => menu.contains(event.target) || (menu.open = false), {
      signal,
    });
  }
  addEventListener("hashchange", () => (menu.open = false), { signal });
  return menu;
}
