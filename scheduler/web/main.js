// Signs in, and shows the view that the address names.

import { changed, here, link } from "./address.js";
import { get, keepToken, service, session, token } from "./api.js";
import { fill, h, patch } from "./dom.js";
import { showJob } from "./job.js";
import { showJobs } from "./jobs.js";
import { poll, successive } from "./live.js";
import { loading, trouble } from "./parts.js";
import { showSchedule, showSchedules } from "./schedules.js";
import { showSignIn } from "./sign-in.js";
import { showWorkers } from "./workers.js";

const [view, sections, account] = ["view", "sections", "account"].map((id) =>
  document.getElementById(id),
);
const nextSignal = successive();
let signedIn = false;
let shown = {};

/** A view is called with its element and a signal, and may return what to call as the address changes. */
function choose({ job, schedule, view: name }) {
  if (job) return { key: `job ${job}`, show: showJob };
  if (schedule) return { key: `schedule ${schedule}`, section: "schedules", show: showSchedule };
  if (name === "schedules") return { key: name, section: name, show: showSchedules };
  if (name === "workers") return { key: name, section: name, show: showWorkers };
  return { key: "jobs", show: showJobs };
}

function navigate() {
  const address = here();
  if ("token" in address) {
    keepToken(address.token);
    history.replaceState(null, "", changed({ token: null }));
    return connect();
  }
  if (!signedIn) return;
  const wanted = choose(address);
  if (wanted.key !== shown.key) {
    drawMasthead(wanted.section);
    fill(view);
    if (shown.key) view.focus({ preventScroll: true });
    scrollTo(0, 0);
    shown = { key: wanted.key, follow: wanted.show(view, nextSignal()) };
  }
  shown.follow?.();
}

function drawMasthead(current) {
  const entry = (text, name) =>
    h("a", { href: link({ view: name }), "aria-current": name === current ? "page" : null }, text);
  patch(
    sections,
    entry("Jobs"),
    !service.local && [entry("Schedules", "schedules"), entry("Workers", "workers")],
  );
  patch(
    account,
    service.project !== "default" && h("span.quiet", service.project),
    (service.local || service.read_only) &&
      h("span.quiet", service.local ? "Local results" : "Read-only"),
    h("button.plain", { type: "button", onclick: () => signOut() }, "Sign out"),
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

function connect() {
  if (!token()) return signOut();
  const signal = leave();
  fill(view, loading());
  async function greet() {
    Object.assign(service, await get("service", {}, signal));
    signedIn = true;
    navigate();
  }
  poll(signal, greet, (problem) => fill(view, trouble(problem)));
}

session.addEventListener("refused", () => signOut("That token is wrong or has been revoked."));
addEventListener("hashchange", navigate);
addEventListener("storage", connect); // Another tab has signed in or out.
if ("token" in here()) navigate();
else connect();
