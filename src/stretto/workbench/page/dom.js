// Building the page. Strings only ever become text nodes, so no name or transcript can turn into markup.

export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag || "div");
  node.classList.add(...classes);
  if (rest[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(rest.shift())) {
      if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
      else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
    }
  }
  return fill(node, ...rest);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(2).filter(Boolean));
  return node;
}

// Draws again only when `facts` have changed, so that polling takes no focus and cuts no sound short.
export function redraw(node, facts, draw) {
  const key = JSON.stringify(facts);
  if (node.drawn === key) return;
  const hadFocus = node.contains(document.activeElement);
  node.drawn = key;
  fill(node, draw());
  if (hadFocus) (node.querySelector("button") ?? document.getElementById("main")).focus({ preventScroll: true });
}

export function svg(className, box, d) {
  const [picture, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  picture.setAttribute("class", className);
  picture.setAttribute("viewBox", box);
  picture.setAttribute("aria-hidden", "true");
  path.setAttribute("d", d);
  picture.append(path);
  return picture;
}

const ICONS = {
  record: "M12 3a3 3 0 0 0-3 3v5a3 3 0 0 0 6 0V6a3 3 0 0 0-3-3zM6 11a6 6 0 0 0 12 0M12 17v4",
  correct: "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3",
  train: "M3 18l6-7 4 4 8-9M16 6h5v5",
  listen: "M4 15v-3a8 8 0 0 1 16 0v3M4 15h3v5H4zM17 15h3v5h-3z",
  play: "M8 5.5v13l10.5-6.5z",
  stop: "M7 7h10v10H7z",
  good: "M5 12.5l4.5 4.5L19 7.5",
  warn: "M12 4l9 16H3zM12 10v4M12 17v.01",
  bad: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 8v5M12 16v.01",
  info: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 11v5M12 8v.01",
  redo: "M4 5v5h5M4.5 10A8 8 0 1 1 5 16",
  upload: "M12 15V4M7.5 8.5L12 4l4.5 4.5M4 15v5h16v-5",
  download: "M12 4v11M7.5 10.5L12 15l4.5-4.5M4 15v5h16v-5",
  next: "M9 5l7 7-7 7",
};
export const icon = (name) => svg(`icon ${name}-icon`, "0 0 24 24", ICONS[name]);

export const sentence = (text) => text[0].toUpperCase() + text.slice(1) + (/[.!?]$/.test(text) ? "" : ".");
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const announce = (text) => fill(document.getElementById("announcer"), text);

export function duration(seconds) {
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole} s`;
  if (whole < 600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  const minutes = Math.round(whole / 60);
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

// `tone` is good, info, warn or bad.
export function notice(tone, title, ...body) {
  const role = tone === "bad" ? "alert" : null;
  return h(`.notice.${tone}`, { role }, icon(tone), h("", title && h("strong", title), body));
}

export const field = (label, control) => h("label.field", h("span", label), control);
export const bar = (label, value) => h("progress", { "aria-label": label, max: 1, value });

export function empty(name, title, text, action) {
  return h("section.card.empty", h("span.badge", icon(name)), h("h2", title), h("p", text), action);
}

// An event handler that shows its failure in `place`, and is not started twice.
export function attempt(place, work) {
  let busy = false;
  return async (event) => {
    event?.preventDefault();
    if (busy) return;
    const control = event?.submitter ?? event?.currentTarget;
    busy = true;
    control?.setAttribute?.("aria-busy", "true");
    fill(place);
    try {
      await work(event);
    } catch (error) {
      fill(place, notice("bad", "", h("p", error.message)));
    } finally {
      busy = false;
      control?.removeAttribute?.("aria-busy");
    }
  };
}

export function languageChoice(codes, chosen, mayBeFound) {
  const names = new Intl.DisplayNames("en", { type: "language" });
  const listed = codes.flatMap((code) => (code === "en" ? ["en-US", "en-GB"] : [code]));
  const other = h("input", { "aria-label": "Language code", placeholder: "A code, such as sv or pt-BR", value: chosen });
  const select = h(
    "select",
    mayBeFound && h("option", { value: "" }, "Found from the transcripts"),
    listed.map((code) => h("option", { value: code }, names.of(code))),
    h("option", { value: "other" }, "Another language…"),
  );
  select.value = !chosen || listed.includes(chosen) ? chosen : "other";
  const follow = () => Object.assign(other, { hidden: select.value !== "other", required: select.value === "other" });
  select.addEventListener("change", () => (other.value = "", follow()));
  follow();
  return { node: h(".stack.tight", field("Language", select), other), value: () => (other.hidden ? select.value : other.value) };
}
