// Trying the voice on any text, beside a recording, and taking it away.
import { isRunning } from "./api.js";
import { announce, attempt, empty, field, fill, h, icon, notice, redraw } from "./dom.js";
import { jobProgress, jobWarnings } from "./jobs.js";
import { player } from "./player.js";

function slider(label, attributes, describe) {
  const [input, shown] = [h("input", { type: "range", "aria-label": label, ...attributes }), h("span.soft")];
  const follow = () => input.setAttribute("aria-valuetext", fill(shown, describe(input.valueAsNumber)).textContent);
  input.addEventListener("input", follow);
  follow();
  return Object.assign(h("label.field", h("span.row.apart", label, shown), input), { read: () => input.valueAsNumber });
}

function wordsCard(api, changed) {
  const [list, fault] = [h("ul.words"), h("")];
  const [word, saying] = ["Nguyen", "win"].map((placeholder) => h("input", { placeholder, required: true, autocomplete: "off", autocapitalize: "off" }));
  let known = new Map();
  const set = (name, to) => api.post("word", { word: name, saying: to, was: known.get(name) ?? "" }).finally(changed);
  const add = attempt(fault, async () => {
    await set(word.value.trim(), saying.value);
    announce("Saved. Speak again to hear it.");
    word.value = saying.value = "";
  });
  const node = h(
    "form.card.stack",
    { onsubmit: add },
    h("h2.label", "Pronunciation"),
    h("p.soft.small", "If a word comes out wrong, spell it as it sounds, or give its IPA between slashes."),
    list,
    h(".pair", field("Word", word), field("Say it as", saying)),
    fault,
    h("button", "Add word"),
  );
  node.show = (entries) => {
    known = new Map(entries);
    const remove = (name) => h("button.plain.small", { type: "button", "aria-label": `Remove ${name}`, onclick: attempt(fault, () => set(name, "")) }, "Remove");
    redraw(list, entries, () => entries.map(([name, to]) => h("li", h("span", h("strong", name), " as ", to), remove(name))));
  };
  return node;
}

function downloadCard({ api, refresh }, controls) {
  const [status, fault] = [h(".stack.tight"), h("")];
  let [wanted, last] = [null, null];
  const start = (piper) =>
    attempt(fault, async () => {
      const before = last;
      await api.post("export", { ...controls(), piper });
      wanted = { before };
      await refresh();
    });
  const node = h(
    "section.card.stack",
    h("h2.label", "Take it with you"),
    h(".stack.tight", h("button.primary", { onclick: start(false) }, icon("download"), "Download voice"), h("p.soft.small", "One file for Stretto, with this speed, pitch and pronunciation.")),
    h(".stack.tight", h("button", { onclick: start(true) }, icon("download"), "Download for Piper"), h("p.soft.small", "For Home Assistant. Piper will not use your pronunciations.")),
    fault,
    status,
  );
  node.update = ({ jobs: { export: job } }) => {
    last = job.started;
    redraw(status, job, () => {
      if (isRunning(job)) return jobProgress(job, "Making the file…");
      if (job.error) return notice("bad", "The voice could not be exported", h("p", job.error));
      const again = h("a", { href: api.url("download", { piper: job.options?.piper }), download: true }, "Download it again");
      return job.state === "done" && [h("p.soft.small", "The last file is in the voice’s export folder. ", again), jobWarnings(job)];
    });
    if (wanted && job.started !== wanted.before && !isRunning(job)) {
      wanted = null;
      status.querySelector("a")?.click();
    }
  };
  return node;
}

export function listen(context) {
  const { api, name, link, signal } = context;
  const text = h("textarea.speech", { rows: 3, maxlength: 2000, required: true, dir: "auto", placeholder: "Type anything" });
  const speed = slider("Speed", { min: 0.5, max: 2, step: 0.05, value: 1 }, (value) => `${value.toFixed(2)}×`);
  const pitch = slider("Pitch", { min: -6, max: 6, step: 0.5, value: 0 }, (value) => `${value > 0 ? "+" : ""}${value} semitones`);
  const [version, sentences] = [h("select"), h("select")];
  const [result, fault, pair, pairFault, loadFault] = [h(".stack.tight"), h(""), h(".stack.tight"), h(""), h("")];
  const controls = () => ({ run: Number(version.value), speed: speed.read(), pitch: pitch.read() });
  let recordings = [];

  async function say(words, label, settings) {
    const wav = await api.post("speech", { ...settings, text: words });
    const sound = player(label, () => wav);
    if (!signal.aborted) sound.play();
    return { wav, sound, warnings: wav.warnings.map((warning) => notice("warn", "", h("p", warning))) };
  }

  const speak = attempt(fault, async () => {
    const { wav, sound, warnings } = await say(text.value, "the speech", controls());
    URL.revokeObjectURL(result.querySelector("a")?.href);
    const save = h("a.button.plain.small", { href: URL.createObjectURL(wav), download: `${name}.wav` }, icon("download"), "Save WAV");
    fill(result, h(".result", sound, save), warnings);
  });
  text.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    text.form.requestSubmit(text.form.querySelector("button"));
  });

  const compare = attempt(pairFault, async () => {
    const { key, text: words, held_out: unseen } = recordings[sentences.selectedIndex];
    const { sound, warnings } = await say(words, "the voice", { run: controls().run });
    const take = (label, node) => h(".take", h("span.soft.small", label), node);
    const fairness = unseen ? "The voice was not trained on this sentence." : "The voice may have learnt from this recording, so it flatters it.";
    fill(pair, take("Voice", sound), take("Recording", player("the recording", () => api.get("sound", { key }))), h("p.soft.small", fairness), warnings);
  });

  const load = attempt(loadFault, async () => {
    const found = await api.get("listening", { run: version.value });
    words.show(found.lexicon);
    recordings = found.recordings;
    comparison.hidden = !recordings.length;
    redraw(sentences, recordings, () => recordings.map((each) => h("option", each.text)));
  });
  version.addEventListener("change", load);

  const [words, download, versions] = [wordsCard(api, () => load()), downloadCard(context, controls), field("Version", version)];
  const comparison = h("form.card.stack", { onsubmit: compare }, h("h2.label", "Compare with a recording"), h(".pair.wide", field("Sentence", sentences), h("button", "Compare")), pairFault, pair);
  const stage = h("span.soft.small");
  const blank = empty("listen", "No voice to hear yet", "It can speak as soon as training has saved once.", h("a.button.primary", { href: link("train") }, "Go to Train"));
  const full = h(
    ".columns",
    h(
      ".stack",
      loadFault,
      h("form.card.stack", { onsubmit: speak }, versions, field("Text to speak", text), h(".pair", speed, pitch), h(".row.apart", h("button.primary.large", icon("play"), "Speak"), stage), fault, result),
      comparison,
    ),
    h(".stack", download, words),
  );

  function update(state) {
    const { runs } = state;
    blank.hidden = !(full.hidden = !runs.length);
    if (!runs.length) return;
    versions.hidden = runs.length < 2;
    redraw(version, runs.map((run) => run.number), () => {
      queueMicrotask(load);
      return runs.map(({ number }) => h("option", { value: number, selected: number === runs.at(-1).number }, `Version ${number}`));
    });
    const { step, fraction } = runs.find((run) => run.number === Number(version.value));
    fill(stage, fraction < 1 && `At step ${step.toLocaleString("en")}. Training has not finished.`);
    download.update(state);
  }
  return { node: h("", blank, full), update };
}
