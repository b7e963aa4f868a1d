// The list of voices, and the form for a new one.
import { post } from "./api.js";
import { attempt, field, h, icon, languageChoice } from "./dom.js";

const STEPS = {
  record: ["Record", "Read sentences aloud, or drop in recordings."],
  correct: ["Correct", "Listen to the doubtful clips, and mend their words."],
  train: ["Train", "One button. Stop and continue when you like."],
  listen: ["Listen", "Type anything, and download the voice."],
};

function newVoice(studio) {
  const [code] = navigator.language.split("-");
  const own = code !== "en" && studio.languages.includes(code) ? code : navigator.language === "en-GB" ? "en-GB" : "en-US";
  const language = languageChoice(studio.languages, own);
  const name = h("input", { required: true, maxlength: 60, placeholder: "My voice", autocomplete: "off" });
  const fault = h("");
  const create = attempt(fault, async () => {
    const made = await post("/api/voices", { name: name.value, language: language.value() });
    location.hash = `#/${encodeURIComponent(made)}/record`;
  });
  const button = h("button.primary", "Create voice");
  return h("form.card.stack", { onsubmit: create }, h("h2", "New voice"), field("Name", name), language.node, fault, button);
}

export function home(studio) {
  const voice = (name) =>
    h("li", h("a.card", { href: `#/${encodeURIComponent(name)}` }, h("span.badge", icon("record")), h("strong", name), icon("next")));
  const step = ([name, [title, text]]) => h("li", h("span.badge", icon(name)), h("", h("strong", title), h("p.soft", text)));
  const any = studio.voices.length > 0;
  return h(
    ".columns.home",
    h(
      "section.stack",
      h("h1", any ? "Your voices" : "Make a voice that sounds like you"),
      any ? h("ul.voices", studio.voices.map(voice)) : h("ol.tour", Object.entries(STEPS).map(step)),
      h("p.soft.small", "Everything stays on this computer, in ", h("code", studio.folder), ". A dataset that you put there opens too."),
    ),
    studio.can_create && newVoice(studio),
  );
}
