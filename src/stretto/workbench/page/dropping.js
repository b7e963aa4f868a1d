// Adding recordings that already exist, by dropping them anywhere on the page or by choosing them.
import { isRunning } from "./api.js";
import { attempt, bar, fill, h, icon, notice, redraw } from "./dom.js";
import { jobProgress, jobWarnings } from "./jobs.js";

export function dropCard({ api, studio, refresh, signal }) {
  const [status, own] = [h(".stack.tight"), h("")];
  const limit = `${studio.file_bytes / 1e9} GB`;
  const input = h("input", { type: "file", multiple: true, hidden: true, onchange: () => add([...input.files]) });
  let [files, running, watched] = [[], false, false];

  const send = attempt(own, async () => {
    const sending = files;
    if (running) throw new Error("The last files are still being added. Wait for them, or stop that.");
    const large = sending.find((file) => file.size > studio.file_bytes);
    if (large) throw new Error(`${large.name} is larger than the limit of ${limit}. Save it as FLAC or MP3, or in parts.`);
    const batch = new Date().toISOString().replace(/\D+/g, "-").slice(0, -1);
    for (const [done, file] of sending.entries()) {
      fill(own, h(".stack.tight", bar("Copying the files", done / sending.length), h("p.soft.small", `Copying ${file.name}`)));
      await file.slice(0, 1).arrayBuffer().catch(() => {
        throw new Error(`${file.name} cannot be read. If it is a folder, drop the files in it.`);
      });
      await api.upload("file", { batch, name: file.name }, file);
    }
    await api.post("add", { batch });
    fill(own);
    watched = true;
    await refresh();
  });

  function add(chosen) {
    files = chosen;
    input.value = "";
    if (files.length) send();
  }

  const act = (action, body, label) =>
    h("button.small", { onclick: attempt(own, () => api.post(action, body).then(refresh)) }, label);
  const node = h(
    "section.card.stack.drop",
    h("h2.label", "Already have recordings?"),
    h("p.soft.small", `Drop audio or video files here, with their text if you have it. Long ones are cut into clips. Each may be up to ${limit}.`),
    h("button", { onclick: () => input.click() }, icon("upload"), "Choose files"),
    input,
    own,
    status,
  );
  node.update = ({ jobs: { add: job } }) => {
    running = isRunning(job);
    watched ||= running;
    redraw(status, [job, watched], () => {
      if (running) return [jobProgress(job, "Reading the files…"), act("stop", { kind: "add" }, "Stop")];
      if (job.state === "done") return watched && [notice("good", "", h("p", job.result)), jobWarnings(job)];
      const cause = h("p", job.error ?? "It was stopped.");
      const several = job.error_type === "SeveralVoicesError";
      const again = act("add", { ...job.options, ...(several && { one_speaker: true }) }, several ? "It is all one person" : "Try again");
      return job.state && notice(job.error ? "bad" : "info", "Not every file was added", cause, again);
    });
  };
  const lit = (on) => () => node.classList.toggle("over", on);
  addEventListener("dragover", lit(true), { signal });
  for (const type of ["dragleave", "drop"]) addEventListener(type, lit(false), { signal });
  addEventListener("drop", (event) => add([...event.dataTransfer.files]), { signal });
  return node;
}
