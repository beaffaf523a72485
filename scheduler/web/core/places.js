// Brings the user back to where they were. The browser would try before the content is there.

const places = new Map();
let current;
let restoring = false;
history.scrollRestoration = "manual";

/** What is remembered of this step of the history. A view may add how much it had loaded. */
export function place() {
  if (!history.state?.place) history.replaceState({ place: Math.random() }, "");
  if (!places.has(history.state.place)) places.set(history.state.place, {});
  return places.get(history.state.place);
}

/** Call for each new address. A step that was never seen starts at the top if it is another view. */
export function arrive(isAnotherView) {
  if (place() === current) return;
  current = place();
  current.top ??= isAnotherView ? 0 : scrollY;
  if (!isAnotherView && current.top === scrollY) return void (restoring = false);
  restoring = true;
  requestAnimationFrame(restore);
}

function restore() {
  if (!restoring) return;
  scrollTo(0, current.top);
  restoring = scrollY < current.top - 1;
}

new ResizeObserver(restore).observe(document.body);
for (const type of ["wheel", "pointerdown", "keydown"])
  addEventListener(type, () => (restoring = false), { passive: true });
// A click may leave the place before its last scroll has been announced.
for (const type of ["scroll", "click"])
  addEventListener(
    type,
    () => {
      if (current && !restoring && places.get(history.state?.place) === current)
        current.top = scrollY;
    },
    { capture: true },
  );
