// A job's video tab: the choice of a video, and its player.

import { changed, here } from "../core/address.js";
import { get } from "../core/api.js";
import { fill, h, patch } from "../core/dom.js";
import { poll, successive } from "../core/live.js";
import { stylesheet } from "../core/loading.js";
import { empty, trouble } from "../core/parts.js";
import { isActive } from "../jobs/progress.js";
import { videoChooser } from "./choosing.js";
import { player } from "./player.js";

stylesheet(import.meta.url);

export function show(panel, context, signal) {
  const chooser = videoChooser(context, signal);
  const [filter, place] = [h("p.quiet"), h("div")];
  const nextSignal = successive(signal);
  let [found, playing, followed] = [null, null, null];
  let wasActive = isActive(context.job);

  async function step() {
    const isGrowing = isActive(context.job);
    found = await get(context.path("videos"), {}, signal);
    if (wasActive && !isGrowing && playing) playing.source = null; // Its rows and events are whole now.
    wasActive = isGrowing;
    follow();
    return isGrowing ? 3000 : undefined;
  }

  function follow() {
    if (!found) return;
    const { video, source, t, label, min_score } = here();
    const filtered = found.videos.find((each) => each.source === source);
    const chosen = video || (filtered?.source ?? playing?.source ?? found.videos[0]?.source);
    if (!chosen) {
      const none = wasActive ? "No video has results yet" : "This job has read no video";
      return fill(panel, empty(none));
    }
    if (!place.isConnected) fill(panel, h("div.video-bar", chooser.element, filter), place);
    chooser.show(chosen, found);
    const only = [...label, min_score && `scores from ${min_score}`].filter(Boolean).join(", ");
    const all = h("a", { href: changed({ label: null, min_score: null }) }, "Show all");
    patch(filter, only && [`Only these boxes: ${only}. `, all]);
    const at = Number.isFinite(Number(t)) ? Number(t) : 0;
    if (chosen !== playing?.source) {
      playing = { source: chosen, ...player(context, chosen, at, nextSignal()) };
      fill(place, playing.element);
    } else if (location.hash !== followed && t) playing.seek(at);
    followed = location.hash;
  }

  poll(signal, step, (problem) => fill(panel, trouble(problem)));
  return { follow };
}
