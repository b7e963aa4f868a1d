// The clips, doubtful ones first, each with its sound, its transcript and the reason for the doubt.
import { isRunning } from "./api.js";
import { announce, attempt, counted, duration, empty, fill, h, icon, notice, redraw, sentence } from "./dom.js";
import { checkStatus } from "./jobs.js";
import { player } from "./player.js";

function clipRow({ api, refresh, signal }, clip) {
  const text = h("textarea", { rows: 1, dir: "auto", "aria-label": `Transcript of ${clip.name}`, placeholder: "Type what is said" }, clip.text);
  const [reasons, fault, saved] = [h("ul.reasons"), h(""), h("span.saved")];
  const toggle = h("button.small");
  let [queue, refused] = [Promise.resolve(), false];

  function draw() {
    node.classList.toggle("left-out", !clip.used && !!clip.text);
    const label = clip.used ? "Leave out" : "Put back";
    fill(toggle, label).setAttribute("aria-label", `${label} ${clip.name}`);
    toggle.hidden = !clip.text;
    const found = clip.findings.map(({ reason, skipped }) => sentence(reason) + (skipped ? " Training passes it over." : ""));
    const lines = !clip.text ? ["It needs a transcript."] : clip.used ? found : [];
    fill(reasons, lines.map((line) => h("li", icon("warn"), line)), clip.text && !clip.used && h("li.soft", "Left out. The recording is kept."));
  }

  // One at a time, since leaving the field saves it just as the button is pressed.
  const change = (what) =>
    (queue = queue.then(async () => {
      const changes = what();
      if (!changes) return;
      const shown = text.value;
      try {
        clip = await api.post("clip", { key: clip.key, was: clip.text, ...changes });
        if (text.value === shown && !(refused && "used" in changes)) text.value = clip.text;
        if ("text" in changes) [refused] = [false, fill(fault)];
        fill(saved, icon("good"), "Saved");
        announce("Saved.");
        refresh();
      } catch (error) {
        refused ||= "text" in changes;
        if (error.status === 409) [clip = clip] = await api.post("rows", { keys: [clip.key] }).catch(() => []);
        const mine = h("button.small", { onclick: save }, error.status === 409 ? "Save mine instead" : "Try again");
        const theirs = h("button.small", { onclick: revert }, error.status === 409 ? "Keep the other" : "Undo");
        fill(fault, notice("bad", "", h("p", error.message), "text" in changes && h(".row", mine, theirs)));
      }
      draw();
    }));
  const save = () => change(() => text.value !== clip.text && { text: text.value });

  function revert() {
    [text.value, refused] = [clip.text, false];
    fill(fault);
    text.focus();
  }

  // After a refusal only Enter or the button saves, so that clicking away replaces nobody's edit.
  text.addEventListener("change", () => change(() => !refused && text.value !== clip.text && { text: text.value }));
  text.addEventListener("input", () => fill(saved));
  text.addEventListener("keydown", (event) => {
    const action = !event.isComposing && { Enter: save, Escape: revert }[event.key];
    if (action) [event.preventDefault(), action()];
  });
  toggle.addEventListener("click", () => {
    const used = !clip.used;
    change(() => ({ used }));
  });
  addEventListener("beforeunload", (event) => node.isConnected && text.value !== clip.text && event.preventDefault(), { signal });

  const node = h(
    "li.clip",
    h(".stack.tight", player(clip.name, () => api.get("sound", { key: clip.key })), h("span.name", clip.name)),
    h(".stack.tight", text, reasons, fault),
    h(".actions", toggle, saved),
  );
  // A later check's findings. The transcript stays as the person saw it, so that an edit of it can be refused.
  node.key = clip.key;
  node.find = (findings) => {
    clip = { ...clip, findings };
    draw();
  };
  draw();
  return node;
}

export function correct(context) {
  const { api, link } = context;
  const query = { show: "all", search: "", start: 0 };
  const [list, pager, fault, totals, unread] = [h("ul.clips"), h(".row.apart.pager"), h(""), h("p.soft"), h("")];
  const [check, none] = [checkStatus(context), h("p.soft.none", { hidden: true })];
  const checking = h("span.checking.soft.small", { hidden: true }, h("span.spinner"), "Checking");
  let [touched, shown, asked] = [false, "", 0];

  async function load(changes) {
    const turn = ++asked;
    const { total, start, size, clips } = await api.get("clips", Object.assign(query, changes));
    if (turn !== asked || (touched && !changes)) return;
    touched = false;
    fill(list, clips.map((clip) => clipRow(context, clip)));
    const nothing = query.search ? "No clip matches." : { doubtful: "No clip is doubtful.", left_out: "No clip is left out." }[query.show];
    fill(none, nothing).hidden = total > 0;
    const turnTo = (label, to) =>
      h("button.small", { disabled: to < 0 || to >= total, onclick: attempt(fault, () => load({ start: to }).then(() => list.querySelector("button").focus())) }, label);
    const place = `${(start + 1).toLocaleString("en")} to ${(start + clips.length).toLocaleString("en")} of ${total.toLocaleString("en")}`;
    fill(pager, total > size && [turnTo("Previous", start - size), h("span.soft.small", place), turnTo("Next", start + size)]);
  }

  async function refreshFindings() {
    const rows = [...list.children];
    const found = await api.post("rows", { keys: rows.map((row) => row.key) });
    for (const { key, findings } of found) rows.find((row) => row.key === key).find(findings);
  }

  const show = (changes) => attempt(fault, () => load(changes))();
  const counts = { all: h("span.count"), doubtful: h("span.count"), left_out: h("span.count") };
  const filter = ([value, label]) =>
    h("label", h("input.unseen", { type: "radio", name: "show", checked: value === "all", onchange: () => show({ show: value, start: 0 }) }), label, counts[value]);
  const filters = h(".segments", { role: "radiogroup", "aria-label": "Show" }, Object.entries({ all: "All", doubtful: "Doubtful", left_out: "Left out" }).map(filter));
  const search = h("input", { type: "search", placeholder: "Search", "aria-label": "Search the transcripts", oninput: () => show({ search: search.value, start: 0 }) });
  // A new check reorders the list, but never under the hands of somebody who is working in it.
  for (const type of ["focusin", "pointerdown"]) list.addEventListener(type, () => (touched = true));

  const blank = empty("correct", "No clips yet", "Clips appear here once you have recorded or dropped some in. The doubtful ones come first.", h("a.button.primary", { href: link("record") }, "Go to Record"));
  const full = h(".stack", h(".row.apart.tools", h("", h(".row", h("h2", "Clips"), checking), totals), h(".row", filters, search)), check, unread, fault, h("section.card.flush", list, none), pager);

  function update(state) {
    const { used, left_out: leftOut, doubtful, seconds, revision, checked, unread: lines, unread_count: lost } = state.dataset;
    [blank.hidden, full.hidden] = [used + leftOut > 0, used + leftOut === 0];
    check.update(state);
    // Once somebody is at work, a check must not push the list down.
    const quiet = touched && isRunning(state.jobs.check);
    [check.hidden, checking.hidden] = [quiet, !quiet];
    fill(totals, `${counted(used, "clip")} in use`, seconds !== null && `, with ${duration(seconds)} of speech`);
    for (const [name, count] of Object.entries({ all: used + leftOut, doubtful, left_out: leftOut })) fill(counts[name], count.toLocaleString("en"));
    redraw(unread, [lines, lost], () => lost && notice("warn", `${counted(lost, "line")} of the list gave no clip`, lines.map((line) => h("p", line)), h("p.soft", "After your first edit, such lines are only in the copy of your list.")));
    const now = [revision, checked, leftOut].join();
    if (now !== shown && !touched) show();
    else if (now !== shown && checked) attempt(fault, refreshFindings)();
    shown = now;
  }
  return { node: h("", blank, full), update };
}
