// One button, the time left, and the run's samples as they come.
import { isRunning } from "./api.js";
import { announce, attempt, bar, duration, empty, fill, h, icon, languageChoice, notice, redraw } from "./dom.js";
import { checkStatus, jobProgress, jobWarnings, speechCard } from "./jobs.js";
import { player } from "./player.js";

// The title, the button, and what it will do.
const PLANS = {
  start: ["Ready to train", "Train", "Stretto chooses the settings, and a length that suits your recordings."],
  resume: ["Training is paused", "Continue", "It goes on from the last step that was saved."],
  extend: ["Your voice is ready", "Train longer", "Training longer adds half as much again. More recordings usually help more."],
  update: ["The clips have changed", "Continue", "The voice keeps what it has learnt, and goes on with the clips as they are now."],
  restart: ["Ready for a new version", "Train a new version", "So much has changed that a fresh start will sound better. The earlier version is kept."],
};
const FLAGS = "Such options belong to ‘stretto train’. Here you can leave clips out under Correct, or look under Language and speaker.";
const SAMPLES_SHOWN = 2;

function sampleList(api) {
  const node = h(".stack");
  const kept = new Map(); // so that a sound plays on when a later one arrives
  function take(label, query) {
    const key = JSON.stringify(query);
    if (!kept.has(key)) kept.set(key, h(".take", h("span.soft.small", label), player(label, () => api.get("sample", query))));
    return kept.get(key);
  }
  const sample = ({ text, folder, steps }) =>
    h(
      ".stack.tight.sample",
      text && h("p", { dir: "auto" }, text),
      steps.slice(-SAMPLES_SHOWN).reverse().map((step) => take(`Step ${step.toLocaleString("en")}`, { folder, step })),
      take("Recording", { folder }),
    );
  const waiting = () => h("p.soft.small", "Samples appear here as it trains. The first ones are rough.");
  node.update = ({ samples }) => redraw(node, samples, () => (samples.length ? samples.map(sample) : waiting()));
  return node;
}

function choicesCard({ api, studio, refresh }) {
  const [node, fault] = [h("section.card"), h("")];
  node.update = ({ language, one_speaker: one, jobs }) => {
    node.hidden = isRunning(jobs.train);
    redraw(node, [language, one], () => {
      const choice = languageChoice(studio.languages, language, !language);
      const alone = h("input", { type: "checkbox", checked: one });
      const save = attempt(fault, () => api.post("choices", { language: choice.value(), one_speaker: alone.checked }).then(refresh));
      const form = h("form.stack", { onsubmit: save }, choice.node, h("label.tick", alone, "All the clips are one person’s, though some sound unlike"), fault, h("button", "Save"));
      return h("details", h("summary", "Language and speaker"), form);
    });
  };
  return node;
}

export function train(context) {
  const { api, link, refresh } = context;
  const [title, text, progress, outcome, fault] = [h("h2.headline"), h("p.soft"), h(""), h(".stack.tight"), h("")];
  let running = false;
  const press = attempt(fault, () => api.post(running ? "stop" : "train", running ? { kind: "train" } : {}).then(refresh));
  const button = h("button.large", { onclick: press });
  const anew = h("button.plain", { onclick: attempt(fault, () => api.post("train", { anew: true }).then(refresh).then(() => button.focus())) }, "Start a new version");
  const hear = h("a.button.large", { href: link("listen") }, icon("listen"), "Listen");
  const parts = [sampleList(api), speechCard(true), checkStatus(context), choicesCard(context)];
  const blank = empty("train", "Nothing to train on yet", "A voice learns from your clips. Record some, or drop recordings in.", h("a.button.primary", { href: link("record") }, "Go to Record"));
  const full = h(
    ".columns",
    h(".stack", h("section.card.stack", h(".stack.tight", title, text), progress, outcome, fault, h(".row", button, hear, anew)), h("section.card.stack", h("h2.label", "Samples"), parts[0])),
    h(".stack", parts.slice(1)),
  );

  function gauge(step, fraction, left) {
    const time = left == null ? "" : left < 5 ? "Almost done" : `About ${duration(left)} left`;
    const done = `${Math.floor(100 * fraction)}% · step ${step.toLocaleString("en")}`;
    return h(".stack.tight", bar("Training", fraction), h(".row.apart", h("strong", time), h("span.soft.small", done)));
  }

  function update(state) {
    const [job, run] = [state.jobs.train, state.runs.at(-1)];
    running = isRunning(job);
    blank.hidden = !(full.hidden = !state.dataset.used && !running);
    const stopping = job.state === "stopping";
    const busy = [stopping ? "Saving…" : "Training", "Stop", "You can close this tab. Training goes on, and is saved as it goes."];
    const [heading, label, explanation] = running ? busy : PLANS[state.plan];
    if (title.textContent && title.textContent !== heading) announce(heading);
    redraw(title, heading, () => heading);
    redraw(text, explanation, () => explanation);
    if (button.textContent !== label) fill(button, icon(running ? "stop" : "train"), label);
    const ready = !running && state.plan === "extend";
    button.classList.toggle("primary", !running && !ready);
    hear.classList.toggle("primary", ready);
    hear.hidden = !run;
    anew.hidden = !run || running || state.plan === "restart";
    const stepped = job.events?.Stepped;
    if (!running) fill(progress, run && ["resume", "extend"].includes(state.plan) && gauge(run.step, run.fraction));
    else redraw(progress, job, () => (stepped ? gauge(stepped.step, stepped.fraction, stepped.seconds_left) : jobProgress(job, "Getting ready…")));
    redraw(outcome, [job.error, job.warnings], () => [
      job.error && notice("bad", "Training could not go on", h("p", job.error), / --| set /.test(job.error) && h("p.soft", FLAGS)),
      job.warnings?.length && h("details", h("summary", `Warnings from training (${job.warnings.length})`), h(".stack.tight", jobWarnings(job))),
    ]);
    parts.forEach((part) => part.update(state));
  }
  return { node: h("", blank, full), update };
}
