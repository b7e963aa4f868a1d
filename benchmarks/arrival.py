"""The minutes to intelligible speech, in Stretto and in Coqui's trainer: `python -m benchmarks.arrival --help`.

Both train a `small` model on the same clips and phonemes, at a steady learning rate, and speak through one vocoder.
Coqui trains at each rate in turn, since the lowest loss is not the first to be understood, and its earliest arrival
counts. The results are written after each scoring. A race that was stopped goes on, though a rate of Coqui's restarts.
"""

import argparse
import json
import math
import os
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import fmean

import soundfile
import torch

import stretto
from benchmarks import machine
from benchmarks.held_out import divide, write_dataset
from benchmarks.sides import ALLOCATOR, PEER_PYTHON, ROOT
from stretto.audio.waveform import load_recording
from stretto.errors import InputError, StrettoError
from stretto.model import Output
from stretto.recognition.error_rates import error_rate, words_of
from stretto.recognition.recogniser import DEFAULT_RECOGNISER, Recogniser
from stretto.runs.folder import RunFolder
from stretto.voice.loading import open_voice
from stretto.voice.vocoding import to_samples

_FAMILIES = ("glow-tts", "tacotron2")
_GROWTH = 1.25  # of the time, from one scoring to the next
_LONGEST_RATIO = 10
_STEADY = {"train.optimizer.cooldown": 0.0, "data.validation_fraction": 0, "data.clean": "off"}
_UNPACED = {"glow-tts": {"train.flat_start_share": 1.0, "train.flat_start_steps": 300}, "tacotron2": {}}


def times(first, last):
    """Seconds that grow by `_GROWTH`, and end with `last`."""
    return [first * _GROWTH**n for n in range(math.ceil(math.log(last / first, _GROWTH)))] + [last]


def arrival(points, target):
    """The seconds at which the word errors first fall to the target, on a line between two scorings; or None."""
    for before, point in zip([None, *points], points, strict=False):
        if point["wer"] <= target:
            share = (point["wer"] - target) / (point["wer"] - before["wer"]) if before else 0
            return point["seconds"] - share * (point["seconds"] - (before or point)["seconds"])
    return None


class Race:
    def __init__(self, options):
        self.options, self.work = options, options.work.resolve() / options.family
        self.held_out, self.clips = divide(options.dataset, "en")
        self.vocoder, self._recogniser = open_voice(options.vocoder), Recogniser(DEFAULT_RECOGNISER)
        self.report = {"family": options.family, "target": options.target, "commit": machine.commit()}
        self.report |= {"machine": machine.describe("cpu"), "sides": {}}
        self._results = self.work / "arrival.json"
        if self._results.exists():
            self.report = json.loads(self._results.read_text("utf-8"))

    def word_errors(self, speech):
        heard = (self._recogniser.transcribe(samples, self.vocoder.audio.sample_rate) for samples in speech)
        pairs = [
            (words_of(clip.text, "en"), words_of(each, "en")) for clip, each in zip(self.held_out, heard, strict=True)
        ]
        return error_rate(pairs, str.split)

    def until_there(self, name, train_until, marks):
        """`train_until` takes a total of seconds, and returns its figures and a function that speaks."""
        side = self.report["sides"].setdefault(name, {"points": []})
        for mark in marks[len(side["points"]) :]:
            if side.get("arrival_seconds"):
                break
            figures, speak = train_until(mark)
            side["points"].append(figures | {"wer": self.word_errors(speak())})
            side["arrival_seconds"] = arrival(side["points"], self.options.target)
            machine.write_report(self._results, self.report)
            print(name, json.dumps(side["points"][-1]), flush=True)
        side["done"] = True
        machine.write_report(self._results, self.report)

    def train_stretto(self, seconds):
        family, vocoder = self.options.family, self.options.vocoder
        result = stretto.train(
            write_dataset(self.work / "speech", self.clips),
            self.work / "stretto",
            model=family,
            size="small",
            language="en",
            audio_from=vocoder,
            precision="fp32",
            minutes=seconds / 60,
            settings=_STEADY | _UNPACED[family],
            progress=False,
        )
        voice = stretto.Voice.load(result.run, vocoder=vocoder, checkpoint="latest")
        weights = sum(parameter.numel() for parameter in open_voice(result.run).model.parameters())
        figures = {"seconds": result.seconds, "steps": result.step, "weights": weights}
        return figures, lambda: [voice.speak(clip.text).samples for clip in self.held_out]

    def plan_for_coqui(self):
        """Writes the clips as Stretto trained on them, with their phonemes in place of their texts."""
        ours, folder = open_voice(self.work / "stretto"), self.work / "coqui-speech"
        (folder / "wavs").mkdir(parents=True, exist_ok=True)
        frames, audio = [], ours.audio
        for number, clip in enumerate(self.clips):
            samples = load_recording(clip.path.read_bytes(), audio).samples
            soundfile.write(folder / "wavs" / f"{number}.wav", samples, audio.sample_rate)
            frames.append(len(samples) / audio.hop_length)
        lines = "".join(f"{number}|{clip.spelling}|{clip.spelling}\n" for number, clip in enumerate(self.clips))
        (folder / "metadata.csv").write_text(lines, "utf-8")
        return {
            "family": self.options.family,
            "dataset": str(folder),
            "audio": audio.model_dump() | {"mel_top_hz": audio.mel_top_hz},
            "model": ours.settings.model_dump(mode="json"),
            "symbols": "".join(sorted({*"".join(clip.spelling for clip in (*self.clips, *self.held_out))})),
            "batch_size": round(
                RunFolder(self.work / "stretto").stored_config()["train"]["frame_budget"] / fmean(frames)
            ),
            "held_out": [clip.spelling for clip in self.held_out],
        }

    @contextmanager
    def coqui(self, plan, rate):
        path, mels = self.work / f"coqui-{rate:g}.json", self.work / f"coqui-{rate:g}-mels.pt"
        path.write_text(json.dumps(plan | {"lr": rate, "mels": str(mels)}), "utf-8")
        command = [self.options.peer_python, "-m", "benchmarks.coqui_trainer", path]
        variables = os.environ | ALLOCATOR | {"TRAINER_TELEMETRY": "0", "OMP_NUM_THREADS": str(torch.get_num_threads())}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": ROOT, "env": variables}

        @torch.inference_mode()
        def speak():
            return [to_samples(Output(each), self.vocoder.audio, self.vocoder).numpy() for each in torch.load(mels)]

        def train_until(process, seconds):
            print(seconds, file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                raise InputError(f"{log.name}: says why Coqui's trainer has stopped.")
            return json.loads(answer), speak

        with path.with_suffix(".log").open("w") as log, subprocess.Popen(command, stderr=log, **pipes) as process:
            yield partial(train_until, process)


def run(options):
    race, marks = Race(options), times(60 * options.first_minutes, 60 * options.most_minutes)
    race.until_there("Stretto", race.train_stretto, marks)
    sides, plan = race.report["sides"], race.plan_for_coqui()
    ours = sides["Stretto"]["arrival_seconds"] or marks[-1]
    longest = options.longest_ratio * ours
    for rate in options.rates:
        if not sides.get(name := f"Coqui at {rate:g}", {}).get("done"):
            sides.pop(name, None)
            with race.coqui(plan, rate) as train_until:
                race.until_there(name, train_until, times(min(ours, longest), longest))
        longest = sides[name]["arrival_seconds"] or longest  # the next rate need not train past this one's arrival
    for name, side in sides.items():
        seconds, last = side["arrival_seconds"], side["points"][-1]
        still = f"still {last['wer']:.0%} at {last['seconds'] / 60:.1f}"
        print(f"{name}: {f'{seconds / 60:.1f}' if seconds else still} minutes")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path, help="of one English speaker")
    parser.add_argument("family", choices=_FAMILIES)
    parser.add_argument("vocoder", type=Path, help="trained on that speaker")
    parser.add_argument("--work", type=Path, default=Path("runs/arrival"), help="FAMILY/arrival.json has the results")
    parser.add_argument("--target", type=float, default=0.15, help="the share of word errors")
    parser.add_argument("--first-minutes", type=float, default=2.0, help="of training, before the first scoring")
    parser.add_argument("--most-minutes", type=float, default=30.0, help="for Stretto")
    parser.add_argument("--longest-ratio", type=float, default=_LONGEST_RATIO, help="of Coqui's time to Stretto's")
    parser.add_argument("--rates", type=float, nargs="+", default=[1e-3, 3e-3, 1e-2], help="Coqui's learning rates")
    parser.add_argument("--peer-python", default=PEER_PYTHON, help="has coqui-tts installed")
    try:
        run(parser.parse_args())
    except StrettoError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
