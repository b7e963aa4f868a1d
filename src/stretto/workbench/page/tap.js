// Runs on the browser's audio thread, and hands the microphone's samples to the page.
registerProcessor(
  "tap",
  class extends AudioWorkletProcessor {
    process([channels]) {
      if (channels.length) this.port.postMessage(channels.map((channel) => channel.slice()));
      return true;
    }
  },
);
