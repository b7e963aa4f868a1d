// Which screen is shown, and the polling that keeps it up to date. The address is #/VOICE/STEP.
import { isRunning, request, voiceApi } from "./api.js";
import { correct } from "./correct.js";
import { fill, h, icon, notice } from "./dom.js";
import { home } from "./home.js";
import { listen } from "./listen.js";
import { silence } from "./player.js";
import { record } from "./record.js";
import { train } from "./train.js";

const SCREENS = { record, correct, train, listen };
const [main, steps, crumb] = ["main", "steps", "voice-name"].map((id) => document.getElementById(id));
const titled = (step) => step[0].toUpperCase() + step.slice(1);
let visit = new AbortController();

function mark(step, text, meaning) {
  const tag = steps.querySelector(`[data-step=${step}] .tag`);
  fill(tag, text, h("span.unseen", ` ${meaning}`)).hidden = !text;
}

function markSteps({ dataset, jobs }) {
  mark("correct", dataset.doubtful && String(dataset.doubtful), "to look at");
  const done = Math.floor(100 * (jobs.train.events?.Stepped?.fraction ?? 0));
  mark("train", isRunning(jobs.train) && `${done}%`, "done");
}

// A check takes seconds of the processor, whose fan would be heard, so while recording it is only for a large batch.
function wantsCheck({ dataset, jobs }, step) {
  const tried = jobs.check.options?.of === dataset.revision;
  if (dataset.checked || !dataset.used || tried || isRunning(jobs.check) || step === "listen") return false;
  return step !== "record" || dataset.seconds === null;
}

function visitVoice(studio, name, step, signal) {
  const api = voiceApi(name);
  const fault = h("");
  let [screen, timer, asked] = [null, 0, 0];

  async function refresh() {
    clearTimeout(timer);
    const turn = ++asked;
    let busy = false;
    try {
      const state = await api.get("state");
      if (signal.aborted || turn !== asked) return;
      if (!step) {
        const first = isRunning(state.jobs.train) ? "train" : state.runs.length ? "listen" : "record";
        return location.replace(link(first === "record" && state.dataset.seconds === null ? "correct" : first));
      }
      fill(fault).said = "";
      if (!screen) {
        screen = SCREENS[step]({ api, name, studio, link, refresh, signal });
        fill(main, h("h1.unseen", titled(step)), fault, screen.node);
      }
      screen.update(state);
      markSteps(state);
      busy = Object.values(state.jobs).some(isRunning);
      if (wantsCheck(state, step)) {
        busy = true;
        await api.post("check").catch((error) => error.status === 409 || Promise.reject(error)); // another tab's
      }
    } catch (error) {
      if (signal.aborted) return;
      busy = false;
      if (error.status !== 0 && fault.said !== error.message) {
        fill(fault, notice("bad", "This voice cannot be opened", h("p", (fault.said = error.message))));
        if (!screen) fill(main, h("h1.unseen", name), fault);
      }
    }
    if (!signal.aborted && turn === asked) timer = setTimeout(refresh, busy ? 700 : 3000);
  }

  const link = (to) => `#/${encodeURIComponent(name)}/${to}`;
  const tab = (each) =>
    h(
      "a",
      { href: link(each), "data-step": each, "aria-current": each === step && "page" },
      icon(each),
      h("span", titled(each)),
      h("span.tag", { hidden: true }),
    );
  fill(steps, Object.keys(SCREENS).map(tab));
  signal.addEventListener("abort", () => clearTimeout(timer));
  refresh();
}

async function show(event) {
  visit.abort();
  silence();
  const { signal } = (visit = new AbortController());
  const [, name, wanted] = location.hash.split("/").map(decodeURIComponent);
  const step = Object.hasOwn(SCREENS, wanted) ? wanted : "";
  steps.hidden = crumb.hidden = !name;
  fill(crumb, name);
  document.title = [step && titled(step), name, "Stretto Studio"].filter(Boolean).join(" · ");
  fill(main, h("p.opening", h("span.spinner"), "Opening…"));
  if (event) main.focus({ preventScroll: true });
  try {
    const studio = await request("/api/voices");
    if (signal.aborted) return;
    if (name) visitVoice(studio, name, step, signal);
    else fill(main, home(studio));
  } catch (error) {
    if (signal.aborted) return;
    fill(main, error.status ? notice("bad", "The folder cannot be opened", h("p", error.message)) : "");
    setTimeout(() => signal.aborted || show(), 3000);
  }
}

addEventListener("hashchange", show);
// A file that misses the page's own handling must not replace the page.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
show();
