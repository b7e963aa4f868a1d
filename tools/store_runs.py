"""Store a tiny run of each model under tests/stored/, for later releases to open: `python -m tools.store_runs NAME`.

Run it on a release, before a format changes. Stored runs are never rewritten or removed.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import torch

import stretto
from stretto.demo.run import CORPUS
from stretto.model import Request
from stretto.models.families import FAMILIES
from stretto.text.phonemes import phonemise
from stretto.text.symbols import SymbolTable
from stretto.voice.loading import open_voice
from stretto.voice.vocoding import to_samples

STORED = Path(__file__).parent.parent / "tests" / "stored"
TEXT, SENTENCE, STEPS = "we work", "We work.", 8
_FEATURES = {
    "audio.sample_rate": 8000,
    "audio.mel_max_hz": 4000,
    "audio.mel_bands": 20,
    "audio.fft_size": 512,
    "audio.window_length": 512,
}
_NARROW = {f"model.{name}_size": 4 for name in ("encoder", "prosody", "decoder", "filter")}
_SETTINGS = {
    "glow-tts": {"train.optimizer.kind": "radam", "train.flat_start_steps": 4, "model.flow_blocks": 1},
    "tacotron2": {"model.r_schedule": [[4, 2]], "model.max_frames_per_token": 3},
    "tacotron": {"train.optimizer.kind": "muon", "model.max_frames_per_token": 3},
    "mb-melgan": {
        "train.discriminator_start": 4,
        "model.discriminator_scales": 1,
        "model.discriminator_max_channels": 16,
        "model.channels": 16,
    },
    "source-filter": {"train.flat_start_steps": 4, "model.noise": 0, "text.phonemes": "en-us"} | _NARROW,
    "source-filter-vocoder": {"model.analyser_size": 4, "model.filter_size": 4},
}


def write_corpus(folder):
    """The demo's first three clips."""
    (folder / "wavs").mkdir(parents=True)
    lines = (CORPUS / "metadata.csv").read_text().splitlines()[:3]
    for line in lines:
        shutil.copy(CORPUS / "wavs" / f"{line.split('|')[0]}.ogg", folder / "wavs")
    (folder / "metadata.csv").write_text("\n".join(lines))
    return folder


def _voice_and_vocoder(run):
    return (run.parent / "glow-tts", run) if FAMILIES[run.name].model.takes == "mels" else (run, None)


def voice_of(run):
    voice, vocoder = _voice_and_vocoder(run)
    return stretto.Voice.load(voice, vocoder=vocoder)


@torch.inference_mode()
def _raw_speech(run):
    """From below the reading of text and the levelling, which later releases may improve."""
    voice, vocoder = (path and open_voice(path) for path in _voice_and_vocoder(run))
    symbols = phonemise([TEXT], voice.text)[0].symbols if voice.text.phonemes else TEXT
    request = Request(voice.step, generator=torch.Generator().manual_seed(0))
    made = voice.model.synthesise(torch.tensor(SymbolTable(voice.text).encode(symbols)), request)
    samples = to_samples(made, voice.audio, vocoder, generator=request.generator).numpy()
    return samples / max(abs(samples).max() / 0.99, 1)


def behaviour(run, corpus):
    """What a release must reproduce. It trains the run on, so give it a copy."""
    samples = _raw_speech(run)
    stretto.train(corpus, run, steps=STEPS + 2, log_every=1, progress=False)
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    losses = [row["loss"] for row in rows if "loss" in row]
    return {"samples": len(samples), "loudness": float(samples.std()), "losses": losses}


def main():
    (target := STORED / sys.argv[1]).mkdir()
    derived = shutil.ignore_patterns("tensorboard", "previews", "samples", "report.html", ".lock")
    with tempfile.TemporaryDirectory() as scratch:
        corpus, expected = write_corpus(Path(scratch) / "corpus"), {}
        for family in FAMILIES:
            run, settings = Path(scratch) / family, _FEATURES | _SETTINGS.get(family, {})
            stretto.train(corpus, run, model=family, size="tiny", settings=settings, steps=STEPS)
            held_out = run / "held_out.json"
            held_out.write_text(held_out.read_text().replace(scratch, "."))
            shutil.copytree(run, target / family, ignore=derived)
            voice_of(target / family).speak(SENTENCE).save(target / f"{family}.flac")
        for family in sorted(FAMILIES, key=lambda name: FAMILIES[name].model.takes):  # before their voice trains on
            expected[family] = behaviour(Path(scratch) / family, corpus)
    (target / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    stretto.export(target / "source-filter", target / "source-filter.safetensors")


if __name__ == "__main__":
    main()
