// Plays one video with its results. The service decodes each frame, so any codec will do, and what
// is drawn always belongs to the picture under it. Frames that would come too late are passed over.

import { changed } from "../core/address.js";
import { Problem } from "../core/api.js";
import { fill, h, patch } from "../core/dom.js";
import { clock, number } from "../core/format.js";
import { poll } from "../core/live.js";
import { empty, loading, trouble } from "../core/parts.js";
import { picture, pictureOutput } from "../results/picture.js";
import { hasRole } from "../views.js";
import { menu } from "./choosing.js";
import { eventList } from "./events.js";
import { reel } from "./reel.js";
import { placeColor, scene } from "./scene.js";

const SIDE = 1280;
const SPEEDS = [0.25, 0.5, 1, 2, 4, 8];
const JUMP_SECONDS = 5;
const STALL_MS = 1000; // After a longer wait for a frame, playing goes on from that frame.

export function player(context, source, time, signal) {
  const rows = reel(context, source, signal);
  let row = null; // The one that is shown.
  let wanted = { time }; // Or `steps` from the one that is shown. With `track`, its box stands out.
  let due = null; // While it plays: `time` in the video was or will be `at` on the page's clock.
  let [speed, before, showing] = [1, false, null];

  const advance = poll(signal, step, (problem) => {
    pause();
    fill(
      screen,
      problem.status === 404 ? empty("There is no such video", problem.message) : trouble(problem),
    );
  });
  const want = (place) => {
    wanted = place;
    advance();
  };
  const stepBy = (by) => {
    pause();
    want({ steps: (wanted?.steps ?? 0) + by });
  };
  const jump = (event) => {
    pause();
    want(event);
    screen.scrollIntoView({ block: "nearest" });
  };

  const button = (text, name, onclick) =>
    h("button.step", { type: "button", "aria-label": name, title: name, onclick }, text);
  const toggle = h(
    "button.primary",
    { type: "button", onclick: () => (due ? pause() : play()) },
    "Play",
  );
  const slider = h("input", {
    type: "range",
    step: "any",
    "aria-label": "Time",
    oninput: () => want({ time: slider.valueAsNumber }),
  });
  const [screen, marks, place, counts] = [
    h("div.screen", loading()),
    h("div.marks"),
    h("span.quiet.small"),
    h("dl"),
  ];
  const check = (text, checked, onchange) =>
    h("label.check", h("input", { type: "checkbox", checked, onchange }), text);
  const controls = h(
    "div.controls",
    toggle,
    button("‹", "Previous frame", () => stepBy(-1)),
    button("›", "Next frame", () => stepBy(1)),
    h("div.timeline", marks, slider),
    place,
    menu(
      "Speed",
      SPEEDS.map((each) => [each, `${each}×`]),
      1,
      (chosen) => {
        speed = Number(chosen);
        due &&= { time: row.time, at: performance.now() };
      },
    ),
    check("Overlay", true, ({ target }) => screen.classList.toggle("bare", !target.checked)),
    pictureOutput(context.job) &&
      check("Before", false, ({ target }) => {
        before = target.checked;
        want({ steps: 0 });
      }),
  );
  let listed = [];
  const onLoad = (events) => drawMarks((listed = events));
  const events = hasRole("events")(context.job) && eventList(context, source, jump, onLoad, signal);
  const element = h(
    "div.player",
    h("div.viewer", { onkeydown }, screen, controls),
    events &&
      h(
        "aside",
        { "aria-label": "Counts and events" },
        h("h2", "So far"),
        counts,
        h("h2", "Events"),
        events.element,
      ),
  );

  function play() {
    if (!row) return;
    if (row.time >= rows.span().end) wanted = { time: rows.span().start };
    due = { time: row.time, at: performance.now() };
    patch(toggle, "Pause");
    advance();
  }

  function pause() {
    due = null;
    patch(toggle, "Play");
    remember();
  }

  /** So that the address can be shared. A browser refuses very many changes, so not while playing. */
  let remembering;
  function remember() {
    clearTimeout(remembering);
    const address = location.hash;
    remembering = setTimeout(() => {
      if (row && !due && !signal.aborted && location.hash === address)
        history.replaceState(history.state, "", changed({ video: source, t: row.time }));
    }, 200);
  }

  function onkeydown(event) {
    const by = (seconds) => row && want({ time: (wanted?.time ?? row.time) + seconds });
    const keys = { k: () => toggle.click(), ",": () => stepBy(-1), ".": () => stepBy(1) };
    if (event.target === slider)
      Object.assign(keys, {
        " ": keys.k,
        ArrowLeft: () => by(-JUMP_SECONDS),
        ArrowRight: () => by(JUMP_SECONDS),
        ArrowDown: keys[","],
        ArrowUp: keys["."],
      });
    if (!keys[event.key] || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    keys[event.key]();
  }

  async function step() {
    const asked = wanted;
    wanted = null;
    try {
      if (asked) await show(await find(asked), asked.track);
      else if (due) await playOn();
    } catch (error) {
      wanted ??= asked; // An outage is sat out.
      throw error;
    }
    if (asked && due) due = { time: row.time, at: performance.now() };
    if (!due) remember();
    return due || wanted ? 0 : undefined;
  }

  async function find({ time: at, steps }) {
    let found = steps === undefined || !row ? await rows.at(at ?? 0) : row;
    for (let left = Math.abs(steps ?? 0); left > 0; left -= 1)
      found = (await rows.beside(found, steps)) ?? found;
    if (!found) throw new Problem(404, "It has no frame.");
    return found;
  }

  async function playOn() {
    const clockAt = (moment) => due.time + ((moment - due.at) / 1000) * speed;
    // Also after a time in a hidden tab.
    if (clockAt(performance.now()) - row.time > (STALL_MS / 1000) * speed)
      due = { time: row.time, at: performance.now() };
    const present = await rows.at(clockAt(performance.now()));
    const next = present.frame > row.frame ? present : await rows.beside(row, 1);
    if (!next) return pause();
    await show(next, null, async () => {
      while (due && !wanted && !signal.aborted && clockAt(performance.now()) < next.time)
        await new Promise((resolve) => setTimeout(resolve, 8));
      return due && !wanted;
    });
  }

  /** The last frame stays until this one is there, and until `isDue` says so. */
  async function show(next, track, isDue = () => true) {
    const own = new AbortController();
    const made = picture(context, next, SIDE, own.signal, { before, track });
    const end = () => own.abort();
    signal.addEventListener("abort", end, { signal: own.signal });
    await made.load();
    if (signal.aborted || !(await isDue())) return end();
    showing?.();
    [showing, row] = [end, next];
    const { places, start, end: last } = rows.span();
    if (row.width) screen.style.setProperty("--shape", row.width / row.height);
    made.element.querySelector("span.overlay")?.prepend(scene(rows.recent(row), places, screen));
    fill(screen, made.element, row.error && h("p.note.bad", row.error));
    const hasGrown = Number(slider.max) !== last;
    Object.assign(slider, { min: start, max: last }, !wanted && { value: row.time });
    slider.setAttribute("aria-valuetext", clock(row.time));
    patch(place, `${clock(row.time)} / ${clock(last)} · frame ${row.frame}`);
    if (!events) return;
    if (hasGrown) drawMarks();
    patch(counts, tallies(places, rows.counts(row)));
    events.follow(row.frame);
  }

  function drawMarks() {
    if (!rows.span()) return;
    const { start, end } = rows.span();
    const left = (at) => `${(100 * (at - start)) / (end - start || 1)}%`;
    fill(
      marks,
      listed.map((event) => h("span", { style: { left: left(event.time) } })),
    );
  }

  return { element, seek: (at) => due || want({ time: at }) };
}

function tallies(places, counts) {
  const names = [...new Set([...places, ...counts].map(({ name }) => name))];
  return names.map((name, index) => {
    const of = (kind) =>
      counts.find((each) => each.name === name && each.kind === kind)?.count ?? 0;
    const isZone = of("enter") > 0 || places.find((each) => each.name === name)?.points.length > 2;
    const text = isZone
      ? `${number(of("enter") - of("leave"))} inside, ${number(of("enter"))} entered`
      : `${number(of("forward"))} forward, ${number(of("backward"))} backward`;
    return h(
      "div",
      h("dt", h("span.key", { style: { background: placeColor(index) } }), name),
      h("dd", text),
    );
  });
}
