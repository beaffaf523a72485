// What the page has to say, whichever view is shown.

import { fill, patch } from "./dom.js";
import { capital } from "./format.js";

const [notices, outage, message] = ["notices", "outage", "toast"].map((id) =>
  document.getElementById(id),
);

// Outside a modal dialog nothing is seen or read aloud, so the notices move into it.
new MutationObserver(() => {
  const front = [...document.querySelectorAll("dialog:modal")].at(-1) ?? document.body;
  if (notices.parentNode !== front) front.append(notices);
}).observe(document.body, { subtree: true, childList: true, attributeFilter: ["open"] });

let timer;

/** Say something for a while. With no text, stop saying it. */
export function toast(text = "") {
  fill(message, capital(text));
  clearTimeout(timer);
  timer = setTimeout(() => fill(message), 10_000);
}

const troubles = new Map();

/** Say why what is shown may be out of date, until `who` reports no text. */
export function report(who, text) {
  if (text) troubles.set(who, text);
  else troubles.delete(who);
  const [first] = troubles.values();
  patch(outage, first && `${capital(first)} What you see may be out of date.`);
}
