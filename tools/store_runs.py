"""Store a tiny run of each model under tests/stored/, for later releases to open: `python -m tools.store_runs`.

Run it for each new format version or family. Stored runs are never rewritten or removed.
"""

import json
import shutil
import tempfile
from pathlib import Path

import stretto
from stretto.demo.run import CORPUS
from stretto.models.families import FAMILIES
from stretto.runs import checkpoints, config_file, voice_file

STORED = Path(__file__).parent.parent / "tests" / "stored"
TEXT, STEPS = "we work", 8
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
    "source-filter": {"train.flat_start_steps": 4, "model.noise": 0} | _NARROW,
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


def behaviour(run, corpus):
    """What a release must reproduce. It trains the run on, so give it a copy."""
    if FAMILIES[run.name].takes == "mels":
        speech = stretto.Voice.load(run.parent / "glow-tts", vocoder=run, checkpoint=STEPS).speak(TEXT)
    else:
        speech = stretto.Voice.load(run).speak(TEXT)
    stretto.train(corpus, run, steps=STEPS + 2, log_every=1, progress=False)
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    losses = [row["loss"] for row in rows if "loss" in row]
    return {"samples": len(speech.samples), "loudness": float(speech.samples.std()), "losses": losses}


def main():
    target = STORED / f"config-{config_file.FORMAT_VERSION}-checkpoint-{checkpoints.FORMAT_VERSION}"
    record = target / "expected.json"
    expected = json.loads(record.read_text()) if record.exists() else {}
    with tempfile.TemporaryDirectory() as scratch:
        corpus = write_corpus(Path(scratch) / "corpus")
        for family in FAMILIES:
            run, settings = Path(scratch) / family, _SETTINGS.get(family, {})
            if family in expected:
                shutil.copytree(target / family, run)  # a vocoder is heard through a stored voice
                continue
            stretto.train(corpus, run, model=family, size="tiny", settings=_FEATURES | settings, steps=STEPS)
            held_out = run / "held_out.json"
            held_out.write_text(held_out.read_text().replace(scratch, "."))
            derived = shutil.ignore_patterns("tensorboard", "previews", "samples", "report.html", ".lock")
            shutil.copytree(run, target / family, ignore=derived)
            expected[family] = behaviour(run, corpus)
    record.write_text(json.dumps(expected, indent=1) + "\n")
    if not (file := STORED / f"voice-file-{voice_file.FORMAT_VERSION}.safetensors").exists():
        stretto.export(target / "glow-tts", file, vocoder=target / "source-filter-vocoder")


if __name__ == "__main__":
    main()
