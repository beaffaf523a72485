// From a task and some inputs to a job or a schedule. `#view=new&from=ID` starts from another job.

import { go, here, link } from "../core/address.js";
import { Problem, get, post, route, service } from "../core/api.js";
import { fill, h, patch } from "../core/dom.js";
import { capital } from "../core/format.js";
import { choice, copyable, deliberate, field, form, pressed, refusals } from "../core/forms.js";
import { poll, successive } from "../core/live.js";
import { stylesheet } from "../core/loading.js";
import { empty, loading, setTitle, trouble } from "../core/parts.js";
import { inputs } from "./inputs.js";
import { options } from "./options.js";
import { timetable } from "./timetable.js";
import { trial } from "./trial.js";

stylesheet(import.meta.url);

const FIRST_TASK = "detect";
const TRIAL_SOURCES = 6;
const TYPING_MS = 250;

export function show(view, signal) {
  setTitle("New job");
  if (service.read_only || service.local)
    return fill(view, empty("This token cannot start jobs", "That takes the role submit."));
  fill(view, loading());
  async function start() {
    const { from } = here();
    const [tasks, workers, earlier] = await Promise.all([
      get("tasks", {}, signal),
      get("workers", {}, signal),
      from ? get(route("jobs", from, "draft"), {}, signal) : { task: FIRST_TASK },
    ]);
    const devices = workers.map(({ device }) => device.split(":")[0]);
    fill(view, h("div.heading", h("h1", "New job")), editor(tasks, devices, earlier, signal));
  }
  poll(signal, start, (problem) => fill(view, trouble(problem)));
}

function editor(tasks, devices, earlier, signal) {
  const { task: first, name, model, device = "cpu", video, options: set, ...kept } = earlier;
  const { fps, ...otherVideo } = video ?? {};
  const problems = refusals();
  const tried = trial(signal);
  const text = h("div.equivalent");
  const [optionsPlace, modelPlace] = [h("div"), h("div")];
  const chosen = inputs(kept.inputs ?? [], changed, signal);
  const when = timetable();
  const general = {
    name: h("input", { maxlength: 200, value: name }),
    model: h("input", { spellcheck: "false", value: model }),
    fps: h("input", { type: "number", min: 0, step: "any", placeholder: "all", value: fps }),
    export: h("input", { spellcheck: "false", placeholder: "/reports/{date}.csv" }),
    device: choice(Object.fromEntries([device, ...devices].map((each) => [each, each]))),
  };
  const primary = h("button.primary", { type: "submit" }, "Run");
  let task;
  let taskOptions;

  function choose(wanted, values = {}) {
    task = wanted;
    taskOptions = options(
      task.options,
      values,
      () => ({ task: task.name, inputs: chosen.value() }),
      changed,
    );
    fill(optionsPlace, taskOptions.element);
    const usual = task.model.replace("hf://", "").replace(/@\w+/, "");
    const hint = `A file on the service, or a hub repository. By default ${usual} (${task.license}).`;
    fill(modelPlace, field("Model", general.model, hint));
  }

  function job() {
    const sampling = { ...otherVideo, ...given({ fps: Number(general.fps.value) }) };
    return {
      ...kept,
      ...(task.name !== first && { networks: undefined }),
      ...given({ name: general.name.value.trim(), model: general.model.value.trim() }),
      ...given({ export: general.export.value.trim() }),
      task: task.name,
      inputs: chosen.value(),
      options: taskOptions.value(),
      video: sampling,
      device: general.device.value,
    };
  }

  const nextSignal = successive(signal);
  let timer;

  function changed() {
    primary.textContent = when.value() ? "Add schedule" : "Run";
    clearTimeout(timer);
    timer = setTimeout(describe, TYPING_MS);
  }

  async function describe() {
    const asking = nextSignal();
    let shown;
    try {
      const { command, job_file } = await post("drafts/text", {
        job: job(),
        schedule: when.value(),
      });
      shown = [copyable("Command", command), h("h3", "job.yaml"), copyable("Job file", job_file)];
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      shown = h("p.quiet", capital(error.message));
    }
    if (!asking.aborted) patch(text, shown);
  }

  function whole() {
    if (chosen.isBusy()) throw new Problem(409, "Some files are still being sent.");
    if (!chosen.value().length && !kept.from_jobs)
      throw new Problem(422, "Choose some inputs first.");
    return job();
  }

  async function submit() {
    const schedule = when.value();
    if (schedule)
      go(link({ schedule: (await post("schedules", { ...schedule, job: whole() })).name }));
    else go(link({ job: (await post("jobs", whole())).id }));
  }

  async function tryOut() {
    if (element.reportValidity())
      tried.show(await post("jobs", whole(), { parameters: { trial: TRIAL_SOURCES } }));
  }

  function radio(each) {
    function onchange() {
      general.model.value = "";
      choose(each);
    }
    const input = h("input", {
      type: "radio",
      name: "task",
      checked: each.name === first,
      onchange,
    });
    return h(
      "label.task",
      input,
      h("span.name", capital(each.name)),
      h("span.quiet.small", each.summary),
    );
  }

  const step = (title, ...children) =>
    h("section.card", { "aria-label": title }, h("h2", title), children);
  const element = form(
    "form.new-job",
    problems.run,
    submit,
    h(
      "div.steps",
      step("Task", h("div.tasks", { role: "radiogroup", "aria-label": "Task" }, tasks.map(radio))),
      step("Inputs", chosen.element),
      step(
        "Options",
        optionsPlace,
        h(
          "div.fields",
          modelPlace,
          field("Frames a second", general.fps, "Of each video. Fewer are quicker."),
          field("Device", general.device),
          field("Name of the job", general.name),
        ),
      ),
      tried.element,
    ),
    h(
      "div.steps.summary",
      step(
        "Start",
        when.element,
        field(
          "Deliver to",
          general.export,
          "Optional. A file in one of the service's export folders.",
        ),
        problems.element,
        h(
          "div.buttons",
          primary,
          pressed("Try on a few", () => problems.run(tryOut)),
        ),
      ),
      step("The same from a terminal", text),
    ),
  );
  element.addEventListener("input", changed);
  element.addEventListener("change", changed);
  choose(
    tasks.find((each) => each.name === first),
    set,
  );
  describe();
  return deliberate(element);
}

/** Without the entries that are empty. */
const given = (entries) => Object.fromEntries(Object.entries(entries).filter(([, value]) => value));
