"""Published Piper voices read English aloud. Piper is under the GPL, so it only runs as a program of its own."""

import random
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from importlib.resources import files
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import soundfile
from huggingface_hub import hf_hub_download

from tools.starter.clips import Clip
from tools.starter.debian import unpacked

_REPOSITORY = "rhasspy/piper-voices"
_CHARACTERS_A_MINUTE = 900


class Teacher(NamedTuple):
    speaker: str
    model: str
    language: str
    minutes: float
    scale: float = 1.0  # of all frequencies. It makes another person, with a shorter or a longer throat


_LJSPEECH = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
_JOHN = "en/en_US/john/medium/en_US-john-medium.onnx"
TEACHERS = (
    Teacher("piper-ljspeech", _LJSPEECH, "en", 25),
    Teacher("piper-john", _JOHN, "en", 12),
    Teacher("piper-cori", "en/en_GB/cori/high/en_GB-cori-high.onnx", "en-GB", 2),
)
RELATIVES = (
    *(Teacher(f"piper-ljspeech-{percent}", _LJSPEECH, "en", 18, percent / 100) for percent in (86, 93, 107)),
    *(Teacher(f"piper-john-{percent}", _JOHN, "en", 16, percent / 100) for percent in (93, 108, 116)),
)


def _own_sentences() -> Iterator[str]:
    """The first teacher reads all of the recipe's own."""
    own = Path(__file__).with_name("sentences.txt").read_text("utf-8").splitlines()
    prompts = (files("stretto.workbench") / "sentences/en.txt").read_text("utf-8").splitlines()
    random.Random(0).shuffle(own)
    random.Random(0).shuffle(prompts)
    return cycle(own + prompts)


def _wordnet_sentences(work: Path) -> Iterator[str]:
    """Its examples of usage have a wide vocabulary. They are short, so every other sentence joins two."""
    text = "".join(path.read_text("utf-8") for path in sorted(unpacked("wordnet-base", work).rglob("data.*")))
    examples = sorted({each for each in re.findall(r'"([A-Za-z][a-z\' ,]+[a-z]\??)"', text) if each.count(" ") >= 6})
    random.Random(0).shuffle(examples)
    for alone, first, second in zip(*[iter(examples)] * 3, strict=False):
        for sentence in (alone, f"{first.rstrip('?')}, {second}"):
            yield sentence[0].upper() + sentence[1:] + ("" if sentence.endswith("?") else ".")


def _scripts(teachers: Sequence[Teacher], sentences: Iterator[str]) -> Iterator[tuple[Teacher, list[str]]]:
    """Each teacher goes on where the last one stopped."""
    for teacher in teachers:
        script: list[str] = []
        while sum(map(len, script)) < teacher.minutes * _CHARACTERS_A_MINUTE:
            script.append(next(sentences))
        yield teacher, script


def _record(teacher: Teacher, script: list[str], folder: Path, piper: Path) -> None:
    model, config = (hf_hub_download(_REPOSITORY, teacher.model + suffix) for suffix in ("", ".json"))
    shutil.rmtree(partial := folder.with_suffix(".partial"), ignore_errors=True)
    command = [str(piper), "-m", model, "-c", config, "-d", str(partial), "--sentence-silence", "0.4"]
    command += ["--length-scale", str(teacher.scale)]  # the pace stays as it was
    subprocess.run(command, input="\n".join(script), encoding="utf-8", check=True, capture_output=True)
    # Piper names each file by the time at which it was made.
    for number, made in enumerate(sorted(partial.iterdir(), key=lambda path: int(path.stem))):
        samples, rate = soundfile.read(made, dtype="int16")
        soundfile.write(partial / f"{number:04}.wav", samples, round(rate * teacher.scale / 10) * 10)
        made.unlink()
    (partial / "script.txt").write_text("\n".join(script), "utf-8")
    partial.rename(folder)


def clips(work: Path, piper: Path) -> Iterator[Clip]:
    for teacher, script in (*_scripts(TEACHERS, _own_sentences()), *_scripts(RELATIVES, _wordnet_sentences(work))):
        if not (folder := work / "audio" / teacher.speaker).exists():
            print(f"{teacher.speaker} is reading {len(script)} sentences.", flush=True)
            _record(teacher, script, folder, piper)
        read = (folder / "script.txt").read_text("utf-8").splitlines()
        for audio, text in zip(sorted(folder.glob("*.wav")), read, strict=True):
            yield Clip(audio, text, teacher.speaker, teacher.language)
