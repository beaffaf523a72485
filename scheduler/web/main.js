// Signs in, and shows the view that the address names.

import { changed, here, link } from "./core/address.js";
import { get, keepToken, sendAs, service, session, token } from "./core/api.js";
import { fill, h, patch } from "./core/dom.js";
import { poll, successive } from "./core/live.js";
import { mount } from "./core/loading.js";
import { attempt, loading, toast, trouble } from "./core/parts.js";
import { arrive } from "./core/places.js";
import { adopt, showSignIn } from "./sign-in.js";
import { VIEWS } from "./views.js";

const REFUSED = "That token is wrong, has expired or has been revoked.";
const [view, sections, account] = ["view", "sections", "account"].map((id) =>
  document.getElementById(id),
);
const nextSignal = successive();
let signedIn = false;
let shown = {};

const choose = (address) =>
  VIEWS.find(({ name, keyed }) => !keyed && name === address.view) ??
  VIEWS.find(({ name, keyed }) => keyed && address[name]) ??
  VIEWS[0];

function navigate() {
  const address = here();
  if ("token" in address) {
    history.replaceState(null, "", changed({ token: null }));
    return connect(address.token);
  }
  if (!signedIn) return;
  const wanted = choose(address);
  const key = `${wanted.name} ${wanted.keyed && address[wanted.name]}`;
  arrive(key !== shown.key);
  if (key === shown.key) return shown.follow();
  drawMasthead(wanted.under ?? wanted.name);
  if (shown.key) view.focus({ preventScroll: true });
  shown = { key, ...mount(wanted, view, [], nextSignal()) };
}

function drawMasthead(current) {
  const entry = ({ name, title }) => {
    const href = link({ view: name === VIEWS[0].name ? null : name });
    return h("a", { href, "aria-current": name === current ? "page" : null }, title);
  };
  patch(sections, VIEWS.filter(({ title, when }) => title && (!when || when(service))).map(entry));
  patch(
    account,
    service.project !== "default" && h("span.quiet", service.project),
    (service.local || service.read_only) &&
      h("span.quiet", service.local ? "Local results" : "Read-only"),
    h("button.plain", { type: "button", onclick: signOutForGood }, "Sign out"),
  );
}

function leave() {
  signedIn = false;
  shown = {};
  for (const part of [view, sections, account]) fill(part);
  return nextSignal();
}

function signOut(reason) {
  leave();
  keepToken(null);
  showSignIn(view, reason, connect);
}

async function signOutForGood() {
  const revoking = service.token_kind === "browser" && sendAs(token(), "DELETE", "session");
  signOut();
  await attempt(() => revoking);
}

/** A token that is `offered` takes the place of the kept one only if it works. */
function connect(offered) {
  if (!offered && !token()) return signOut();
  const signal = leave();
  fill(view, loading());
  async function greet() {
    const isRefused = offered && !(await adopt(offered, signal));
    offered = null;
    if (!token()) return signOut(REFUSED);
    Object.assign(service, await get("service", {}, signal));
    if (isRefused) toast("That link has expired, but you are still signed in.");
    signedIn = true;
    navigate();
  }
  poll(signal, greet, (problem) => fill(view, trouble(problem)));
}

session.addEventListener("refused", () => signOut(REFUSED));
addEventListener("hashchange", navigate);
addEventListener("storage", () => connect()); // Another tab has signed in or out.
if ("token" in here()) navigate();
else connect();
