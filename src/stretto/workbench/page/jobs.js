// How a job and the dataset stand, as several screens show them.
import { isRunning } from "./api.js";
import { attempt, bar, counted, duration, h, notice, redraw, sentence } from "./dom.js";

export function jobProgress(job, waiting) {
  const { text, fraction, seconds_left: left } = job.events?.Progress ?? {};
  const words = job.state === "stopping" ? "Stopping…" : text ? sentence(text).slice(0, -1) : waiting;
  return h(".stack.tight", bar(waiting, fraction), h("p.soft.small", words, left >= 5 && ` · about ${duration(left)} left`));
}

export const jobWarnings = (job) => (job.warnings ?? []).map((text) => notice("warn", "", h("p", text)));

// The check of the clips while it runs, or its failure.
export function checkStatus({ api, refresh }) {
  const [node, fault] = [h(""), h("")];
  const again = attempt(fault, () => api.post("check").then(refresh));
  node.update = ({ dataset, jobs: { check } }) => {
    const unfinished = !isRunning(check) && check.options?.of === dataset.revision && !dataset.checked;
    redraw(node, [check, unfinished], () => {
      if (isRunning(check)) return jobProgress(check, "Checking the clips…");
      const button = h("button.small", { onclick: again }, "Check again");
      const cause = h("p", check.error ?? "The check was stopped.");
      return unfinished && notice(check.error ? "bad" : "info", "The clips have not been checked", cause, button, fault);
    });
  };
  return node;
}

// `advised` adds the advice of the last check, while that is up to date.
export function speechCard(advised) {
  const node = h("section.card.stack");
  node.update = ({ dataset: { seconds, used, checked, advice, minutes_wanted: wanted } }) =>
    redraw(node, [seconds, used, checked, advice], () => {
      const share = Math.min(1, seconds / 60 / wanted);
      const aim = share < 1 ? `Aim for ${duration(60 * wanted)}. You can train with less.` : "That is enough for a voice.";
      return [
        h("h2.label", "Speech so far"),
        h("p.figure", h("strong", seconds === null ? "…" : duration(seconds)), h("span.soft", ` in ${counted(used, "clip")}`)),
        seconds !== null && h(".stack.tight", bar("Speech, as a share of what is advised", share), h("p.soft.small", aim)),
        advised && checked && advice.map(([kind, text]) => notice(kind === "amount" ? "info" : "warn", "", h("p", text))),
      ];
    });
  return node;
}
