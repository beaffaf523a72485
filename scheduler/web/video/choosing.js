// The choice of one of a job's videos, and the other menus of its tabs.

import { changed, go } from "../core/address.js";
import { get } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { poll } from "../core/live.js";
import { stylesheet } from "../core/loading.js";
import { toast } from "../core/parts.js";

stylesheet(import.meta.url);

/** A labelled menu of values and their titles. */
export function menu(title, choices, chosen, choose) {
  const options = choices.map(([value, text]) =>
    h("option", { value, selected: value === chosen }, text),
  );
  const select = h("select", { onchange: ({ target }) => choose(target.value) }, options);
  return h("label.choice", { "data-key": title }, h("span.quiet", title), select);
}

/** Each source without the folders that all share. */
export function shortNames(sources) {
  const parts = sources.map((source) => source.split("/"));
  const isShared = (depth) =>
    parts.every((own) => own.length > depth + 1 && own[depth] === parts[0][depth]);
  let depth = 0;
  while (parts.length && isShared(depth)) depth += 1;
  return parts.map((own) => own.slice(depth).join("/"));
}

/** It sets `video` in the address. Of very many, it lists those that match what is typed. */
export function videoChooser(context, signal, first = []) {
  const [element, place] = [h("div.chooser"), h("div")];
  let [listed, chosen] = [[], ""];
  const lookUp = poll(
    signal,
    async () => {
      if (!search.hidden)
        draw((await get(context.path("videos"), { name: search.value }, signal)).videos);
    },
    (problem) => toast(problem.message),
  );
  const search = h("input", {
    type: "search",
    placeholder: "Find a video",
    "aria-label": "Find a video",
    hidden: true,
    oninput: lookUp,
  });

  function draw(videos = listed) {
    listed = videos;
    const sources = [...new Set([chosen, ...videos.map(({ source }) => source)])]
      .filter(Boolean)
      .sort();
    const choices = shortNames(sources).map((name, index) => [sources[index], name]);
    const choose = (video) => go(changed({ video, t: null, source: null }));
    patch(place, menu("Video", [...first, ...choices], chosen, choose));
    place.querySelector("select").value = chosen;
  }

  element.append(place, search);
  return {
    element,
    show(video, { videos, more }) {
      chosen = video;
      search.hidden = !more;
      draw(search.value ? listed : videos);
    },
  };
}
