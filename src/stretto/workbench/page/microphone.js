// The microphone's own samples: not compressed, and without the processing that browsers apply to calls.

const CLICK_SECONDS = 0.1; // dropped from a take's start, where the key or the mouse is heard
const REFUSALS = {
  NotAllowedError: "The browser may not use the microphone. Allow it from the address bar, and try again.",
  NotFoundError: "No microphone was found. Plug one in and try again, or drop recordings in.",
  NotReadableError: "The microphone cannot be opened. Close any other program that uses it, and try again.",
};

const peakOf = (samples) => samples.reduce((peak, sample) => Math.max(peak, Math.abs(sample)), 0);

function asWav(blocks, rate) {
  const length = blocks.reduce((sum, block) => sum + block.length, 0);
  const samples = new Int16Array(length);
  let at = 0;
  for (const block of blocks) for (const sample of block) samples[at++] = Math.round(32767 * Math.max(-1, Math.min(1, sample)));
  const words = (...values) => new Uint32Array(values);
  const format = words(16, 0x10001, rate, 2 * rate, 0x100002); // PCM, one channel, 16 bits
  const parts = ["RIFF", words(36 + 2 * length), "WAVEfmt ", format, "data", words(2 * length), samples];
  return new Blob(parts, { type: "audio/wav" });
}

export async function openMicrophone(deviceId, onLevel, onLost) {
  const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false, voiceIsolation: false };
  if (deviceId) audio.deviceId = { exact: deviceId };
  const stream = await navigator.mediaDevices.getUserMedia({ audio }).catch((error) => {
    throw new Error(REFUSALS[error.name] ?? `The microphone cannot be used (${error.message || error.name}).`);
  });
  const [track] = stream.getTracks();
  const context = new AudioContext();
  await context.audioWorklet.addModule("/page/tap.js");
  const tap = new AudioWorkletNode(context, "tap", { numberOfOutputs: 0 });
  context.createMediaStreamSource(stream).connect(tap);
  let [blocks, skipped] = [null, 0];
  tap.port.onmessage = ({ data: channels }) => {
    onLevel(Math.max(...channels.map(peakOf)));
    if (blocks && (skipped += channels[0].length) > CLICK_SECONDS * context.sampleRate) blocks.push(channels);
  };
  track.onended = onLost;
  return {
    deviceId: track.getSettings().deviceId,
    start: () => ([blocks, skipped] = [[], 0]),
    seconds: () => skipped / context.sampleRate,
    stop() {
      // An interface with two inputs has the microphone on one of them.
      const channels = [0, 1].map((channel) => blocks.map((block) => block[channel] ?? block[0]));
      const peaks = channels.map((channel) => peakOf(channel.map(peakOf)));
      blocks = null;
      const louder = peaks[1] > peaks[0] ? 1 : 0;
      return { wav: asWav(channels[louder], context.sampleRate), peak: peaks[louder] };
    },
    close() {
      track.stop();
      context.close();
    },
  };
}
