// The menu that downloads a job's rows.

import { get, query, tryDownload } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { attempt, toast } from "../core/parts.js";
import { FORMATS } from "../tables.js";

/** `shownRows()` is the filter on the rows that the user sees. */
export function exportMenu(context, shownRows, signal) {
  const list = h("div.choices");
  const opener = h("summary.button", { onclick: open }, "Export");
  const menu = h("details.menu", { onkeydown }, opener, list);

  function open() {
    const { ok, failed, sources_done } = context.job.counts;
    context.hasVideo ||= ok + failed > sources_done;
    draw();
    if (menu.open || context.hasVideo) return;
    attempt(async () => {
      const { results } = await get(context.path("results"), { status: "ok", limit: 100 });
      context.hasVideo ||= results.some((row) => row.time !== null);
      draw();
    });
  }

  function draw() {
    const present = [...Object.values(context.job.roles ?? {}), context.hasVideo && "video"];
    const choices = FORMATS.filter(({ only }) => !only || present.includes(only)).map(
      ({ format, several, name, use }) =>
        h(
          "button.plain",
          { type: "button", "data-key": format, onclick: () => download(format, several) },
          name,
          h("span.quiet.small", use),
        ),
    );
    const scopes = { "": "All items", "status=failed": "Only the items that failed" };
    const scope = scopes[query(shownRows())] ?? "Only the items that match the filters";
    patch(list, h("p.quiet.small", scope), choices);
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
  const download = (format, several) =>
    attempt(async () => {
      close();
      const only = shownRows();
      const isSplit = several && context.job.counts.sources > 1 && !only.source;
      toast("Preparing the download…");
      const asked = { format: isSplit ? several : format, ...only };
      const path = (await get(context.path("export-link"), asked)).url.replace(/^\/v1\//, "");
      await tryDownload(path);
      h("a", { href: `v1/${path}`, download: "" }).click();
      toast("The download has begun. Your browser shows how far it is.");
    });

  for (const type of ["click", "focusin"]) {
    document.addEventListener(type, (event) => menu.contains(event.target) || (menu.open = false), {
      signal,
    });
  }
  addEventListener("hashchange", () => (menu.open = false), { signal });
  return menu;
}
