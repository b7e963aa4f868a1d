// One prompt at a time: record it, hear it, and keep it or do it again.
import { announce, attempt, counted, field, fill, h, icon, notice, redraw } from "./dom.js";
import { dropCard } from "./dropping.js";
import { checkStatus, speechCard } from "./jobs.js";
import { openMicrophone } from "./microphone.js";
import { player, silence } from "./player.js";

const LONGEST_SECONDS = 30;
const METER_DB = 60;
const FAULTS = {
  clipped: "Too loud",
  quiet: "Too quiet",
  noise: "The room is noisy",
  echo: "The room echoes",
  narrow: "The microphone sounds dull",
  no_speech: "No speech was heard",
  cut: "Words are cut off",
};
// A take that is not yet kept outlasts a visit to another screen.
const unkept = new Map();
addEventListener("beforeunload", (event) => unkept.size && event.preventDefault());

function roomCard() {
  const verdict = h(".stack.tight", { "aria-live": "polite" });
  const node = h("section.card.stack", h("h2.label", "Room and level"), verdict);
  node.update = ({ dataset: { room } }) =>
    redraw(verdict, room, () => {
      if (!room) return h("p.soft.small", "After three takes, this says whether they will do.");
      const faults = Object.entries(room).map(([kind, advice]) => notice("warn", FAULTS[kind], h("p", advice)));
      return faults.length ? faults : notice("good", "They will do", h("p", "Keep the same distance from the microphone."));
    });
  return node;
}

function ownTextDialog(api, changed) {
  const text = h("textarea", { rows: 10, dir: "auto", required: true, placeholder: "Paste up to 100,000 characters." });
  const fault = h("");
  const use = (read) =>
    attempt(fault, async () => {
      await api.post("text", { text: read() });
      dialog.close();
      await changed();
    });
  const builtIn = h("button", { type: "button", onclick: use(() => "") }, "Use the built-in sentences");
  const dialog = h(
    "dialog",
    { "aria-label": "Your own text" },
    h(
      "form.stack",
      { onsubmit: use(() => text.value) },
      h("h2", "Read your own text"),
      h("p.soft", "It is cut into sentences, and those with sounds that the voice lacks come first."),
      field("Text", text),
      fault,
      h(".row", h("button.primary", "Use this text"), builtIn, h("button.plain", { type: "button", onclick: () => dialog.close() }, "Cancel")),
    ),
  );
  dialog.edit = (own) => {
    [text.value, builtIn.hidden] = [own ?? "", !own];
    dialog.showModal();
  };
  return dialog;
}

export function record(context) {
  const { api, name, refresh, signal } = context;
  const [words, coverage, fault] = [h(".prompt", { "aria-live": "polite" }), h("span.soft.small"), h("")];
  const [review, controls, hint, devices] = [h(".stack.tight"), h(".row.centre"), h("p.soft.small.keys"), h("")];
  const meter = h(".meter", { role: "meter", "aria-label": "Microphone level", "aria-valuemin": -METER_DB, "aria-valuemax": 0, "aria-valuenow": -METER_DB });
  const [clock, passed] = [h("span.time"), []];
  let [prompt, microphone, recording, loudest, level] = [{}, null, false, 0, 0];

  async function nextPrompt() {
    if (recording) stop();
    try {
      prompt = await api.post("prompt", { passed });
    } finally {
      draw();
    }
  }

  async function connect(deviceId) {
    microphone?.close();
    microphone = null;
    const lost = attempt(fault, () => {
      if (recording) stop();
      microphone.close();
      microphone = null;
      throw new Error("The microphone was disconnected. Plug it in, and record again.");
    });
    microphone = await openMicrophone(deviceId, (peak) => (loudest = Math.max(loudest, peak)), () => lost());
    if (signal.aborted) return microphone.close();
    const inputs = (await navigator.mediaDevices.enumerateDevices()).filter((each) => each.kind === "audioinput");
    const select = h("select", inputs.map((each) => h("option", { value: each.deviceId }, each.label)));
    select.value = microphone.deviceId;
    select.addEventListener("change", attempt(fault, () => (recording && stop(), connect(select.value))));
    fill(devices, inputs.length > 1 && field("Microphone", select));
  }

  function stop() {
    recording = false;
    unkept.set(name, { ...microphone.stop(), text: prompt.text });
    draw();
  }

  const toggle = attempt(fault, async () => {
    if (recording) return stop();
    if (!prompt.text) return;
    silence();
    if (!microphone) await connect();
    prompt.text = unkept.get(name)?.text ?? prompt.text;
    unkept.delete(name);
    recording = true;
    microphone.start();
    draw();
  });

  const keep = attempt(fault, async () => {
    const take = unkept.get(name);
    await api.upload("take", { text: take.text }, take.wav);
    if (unkept.get(name) === take) unkept.delete(name);
    announce("The take is saved.");
    refresh();
    await nextPrompt();
  });

  const skip = attempt(fault, () => {
    if (recording) stop();
    passed.push(unkept.get(name)?.text ?? prompt.text);
    unkept.delete(name);
    return nextPrompt();
  });

  function draw() {
    const take = unkept.get(name);
    const text = take?.text ?? prompt.text;
    const key = (label) => h("kbd", label);
    const none = prompt.text === "" ? "You have read them all. Give a text of your own to record more." : "";
    redraw(words, [text, none], () => (text ? h("p", { lang: prompt.language, dir: "auto" }, text) : h("p.none", none)));
    fill(coverage, prompt.sounds && `${prompt.sounds_heard} of ${prompt.sounds} sounds heard · ${counted(prompt.left, "sentence")} left`);
    node.classList.toggle("recording", recording);
    node.classList.toggle("reviewing", !!take);
    fill(review, take && player("your take", () => take.wav), take?.peak >= 0.999 && notice("warn", FAULTS.clipped, h("p", "Turn the microphone down, or move back a little.")));
    redraw(controls, [recording, !!take, !!text], () => {
      if (take) return [h("button.primary.large", { onclick: keep }, icon("good"), "Keep"), h("button.large", { onclick: toggle }, icon("redo"), "Redo")];
      return h("button.large.capture", { onclick: toggle, disabled: !text }, icon(recording ? "stop" : "record"), recording ? "Stop" : "Record");
    });
    const keys = take ? [key("Space"), " keeps it, ", key("P"), " plays it, and ", key("R"), " records it again"] : [key("Space"), recording ? " stops" : " starts and stops. Speak as you want the voice to speak."];
    fill(hint, keys);
    if (take || recording) controls.firstChild.focus();
  }

  function onKey(event) {
    const mine = event.target.closest("input, textarea, select, button, a, dialog") === null || controls.contains(event.target);
    if (!mine || event.ctrlKey || event.metaKey || event.altKey) return;
    const take = unkept.get(name);
    const button = controls.contains(event.target) ? event.target : controls.firstChild;
    const action = { " ": () => button.click(), r: take && toggle, p: take && (() => review.firstChild.play()) }[event.key];
    if (!action) return;
    event.preventDefault();
    if (!event.repeat) action();
  }

  const ticker = setInterval(() => {
    [level, loudest] = [Math.max(loudest, 0.75 * level), 0];
    const decibels = Math.max(-METER_DB, Math.min(0, Math.round(20 * Math.log10(level))));
    if (meter.getAttribute("aria-valuenow") !== String(decibels)) {
      meter.style.setProperty("--level", 1 + decibels / METER_DB);
      meter.setAttribute("aria-valuenow", decibels);
    }
    const time = recording ? `${Math.floor(microphone.seconds())} s` : "";
    if (clock.textContent !== time) fill(clock, time);
    if (recording && microphone.seconds() >= LONGEST_SECONDS) stop();
  }, 60);
  addEventListener("keydown", onKey, { signal });
  // Firefox clicks a focused button as Space comes up, whatever became of the key going down.
  controls.addEventListener("keyup", (event) => event.key === " " && event.preventDefault());
  signal.addEventListener("abort", () => {
    clearInterval(ticker);
    if (recording) stop();
    microphone?.close();
  });

  const dialog = ownTextDialog(api, attempt(fault, nextPrompt));
  const cards = [speechCard(), checkStatus(context), roomCard(), dropCard(context)];
  const node = h(
    ".columns",
    h(
      "section.card.booth",
      h(".row.apart", h("h2.label", "Read this aloud"), coverage),
      words,
      h(".stack.deck", h(".level", icon("record"), meter, clock), review, fault, controls, hint),
      h(".row.apart.foot", h(".row", h("button.plain", { onclick: skip }, "Skip this one"), h("button.plain", { onclick: () => dialog.edit(prompt.own) }, "Use my own text")), devices),
    ),
    h(".stack", cards),
    dialog,
  );
  attempt(fault, nextPrompt)();
  return { node, update: (state) => cards.forEach((card) => card.update(state)) };
}
