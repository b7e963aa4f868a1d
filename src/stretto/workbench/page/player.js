// A play button with a waveform. Every sound is a mono 16-bit WAV, and one plays at a time.
import { fill, h, icon, svg } from "./dom.js";

const BARS = 90;
const audio = new Audio();
let playing = null;

export function silence() {
  audio.pause();
  playing?.(false);
  playing = null;
  URL.revokeObjectURL(audio.src);
}
audio.addEventListener("ended", silence);

function outline(wav) {
  const header = new DataView(wav);
  let at = 12;
  while (header.getUint32(at) !== 0x64617461) at += 8 + header.getUint32(at + 4, true); // to the chunk "data"
  const samples = new Int16Array(wav, at + 8, (wav.byteLength - at - 8) >> 1);
  const peaks = new Array(BARS).fill(0);
  samples.forEach((sample, place) => {
    const bar = Math.floor((place * BARS) / samples.length);
    peaks[bar] = Math.max(peaks[bar], Math.abs(sample) / 32768);
  });
  const heights = peaks.map((peak) => Math.max(0.03, peak ** 0.6));
  const d = heights.map((height, bar) => `M${bar} ${-height}h0.62V${height}h-0.62z`).join("");
  return { d, seconds: samples.length / header.getUint32(24, true) };
}

const inView = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    inView.unobserve(target);
    target.load();
  }
});

// `source` gives a Blob. It is asked for once the player is in view.
export function player(label, source) {
  const button = h("button.round", { type: "button", "aria-label": `Play ${label}` }, icon("play"));
  const [wave, time] = [h(".wave"), h("span.time")];
  const node = h(".player", button, wave, time);
  let loading;

  async function load() {
    try {
      const blob = await source();
      const { d, seconds } = outline(await blob.arrayBuffer());
      const pictures = ["whole", "played"].map((name) => svg(name, `0 -1 ${BARS} 2`, d));
      pictures.forEach((picture) => picture.setAttribute("preserveAspectRatio", "none"));
      fill(wave, pictures);
      fill(time, `${seconds.toFixed(1)} s`);
      return blob;
    } catch (error) {
      loading = null;
      fill(wave, h("span.fault", error.message));
    }
  }

  function show(on) {
    fill(button, icon(on ? "stop" : "play")).setAttribute("aria-label", `${on ? "Stop" : "Play"} ${label}`);
    wave.style.setProperty("--played", 0);
  }

  function follow() {
    if (playing !== show) return;
    wave.style.setProperty("--played", audio.currentTime / audio.duration || 0);
    requestAnimationFrame(follow);
  }

  node.load = () => (loading ??= load());
  node.play = async (from = 0) => {
    const blob = await node.load();
    silence();
    if (!blob) return;
    (playing = show)(true);
    audio.src = URL.createObjectURL(blob);
    audio.onloadedmetadata = () => (audio.currentTime = from * audio.duration);
    audio.play().then(follow, () => playing === show && silence());
  };
  button.addEventListener("click", () => (playing === show ? silence() : node.play()));
  wave.addEventListener("click", (event) => node.play((event.x - wave.getBoundingClientRect().x) / wave.clientWidth));
  inView.observe(node);
  return node;
}
