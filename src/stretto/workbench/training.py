"""What the one button does, and how a voice's runs stand. They are runs/1, runs/2 and so on, and none is deleted."""

import json
import math
import re
import tomllib
from pathlib import Path
from typing import Any, Literal

import stretto
from stretto.audio.parts import source_of, split_source
from stretto.errors import InputError
from stretto.events import Event, Saved, Stepped, StoppedError
from stretto.workbench.checking import prepared
from stretto.workbench.clips import Clips, Listing
from stretto.workbench.folder import VoiceFolder

Plan = Literal["start", "resume", "extend", "update", "restart"]

_LIMITS = ("steps", "epochs", "minutes")
_EXTENSION = 1.5


def saved_runs(voice: VoiceFolder) -> dict[int, int]:
    """The step of each run's last checkpoint, oldest run first."""
    steps: dict[int, int] = {}
    for path in voice.runs.glob("*/checkpoints/step-*.safetensors"):
        if found := re.fullmatch(r"([1-9][0-9]*) step-([0-9]+)", f"{path.parent.parent.name} {path.stem}"):
            steps[int(found[1])] = max(int(found[2]), steps.get(int(found[1]), 0))
    return dict(sorted(steps.items()))


def saved_run(voice: VoiceFolder, number: int) -> Path:
    if number not in saved_runs(voice):
        raise InputError(f"{voice.name}: has no trained version {number}. Train it first.")
    return voice.runs / str(number)


def plan(voice: VoiceFolder, listing: Listing) -> Plan:
    """With mostly other clips, a new run does better: it gets a length and a learning rate that suit them."""
    if not (runs := saved_runs(voice)):
        return "start"
    last = voice.read(f"run-{max(runs)}")
    if last.get("language") != voice.language:
        return "restart"
    if last["revision"] == listing.revision:
        return "extend" if last["fraction"] >= 1 else "resume"
    common = len(listing.used.keys() & last["clips"])
    return "update" if 2 * common > max(len(listing.used), len(last["clips"])) else "restart"


def _limit(run: Path, factor: float) -> dict[str, Any]:
    settings = _config(run)["train"]
    name = next(name for name in _LIMITS if settings.get(name))
    return {name: settings[name] * factor if name == "minutes" else math.ceil(settings[name] * factor)}


def _config(run: Path) -> dict[str, Any]:
    return tomllib.loads((run / "config.toml").read_text(encoding="utf-8-sig"))


def _order(voice: VoiceFolder, clips: Clips, anew: bool) -> tuple[int, dict[str, Any]]:
    """The run's number, and the options for `train`."""
    chosen, last = plan(voice, clips.listing()), max(saved_runs(voice), default=0)
    # A folder without a checkpoint is passed over, since its settings were chosen for the clips of its day.
    new = next(number for number in range(last + 1, 10**9) if not (voice.runs / str(number)).exists())
    if anew or chosen in ("start", "restart"):
        return new, voice.options()
    run, same = voice.runs / str(last), {"settings": voice.options()["settings"]}
    if chosen == "resume":
        return last, same
    if chosen == "update":
        sounds = {symbol for each in prepared(clips).utterances for symbol in each.symbols}
        if not sounds <= set(_config(run)["text"]["symbols"]):  # a run cannot add to its alphabet
            return new, {"init": run, **voice.options(), **_limit(run, 1)}
    return last, same | (_limit(run, _EXTENSION) if voice.read(f"run-{last}")["fraction"] > 1 / 2 else {})


def train(voice: VoiceFolder, anew: bool = False) -> None:
    if not (listing := (clips := Clips(voice)).listing()).used:
        raise InputError(f"{voice.name}: has no clips in use. Record some, or put some back.")
    number, options = _order(voice, clips, anew)
    name = f"run-{number}"
    record = {"language": voice.language, "revision": listing.revision, "clips": list(listing.used), "fraction": 0.0}
    if not voice.read(name):
        voice.write(name, record)

    def remember(event: Event) -> None:
        if isinstance(event, Stepped):
            if not record["fraction"]:  # the run has its new limit by now, and must not be extended again
                voice.write(name, record | {"fraction": min(event.fraction, 1 / 2)})
            record["fraction"] = event.fraction
        elif isinstance(event, Saved):
            voice.write(name, record)

    if stretto.train(voice.path, voice.runs / str(number), progress=False, on_event=remember, **options).stopped:
        raise StoppedError
    voice.write(name, record | {"fraction": 1.0})


def held_out(voice: VoiceFolder, run: Path) -> list[dict[str, str]]:
    """Each with the `id`, `text` and `key` of a clip that the run has not learnt from."""
    path = run / "held_out.json"
    clips = json.loads(path.read_bytes())["clips"] if path.exists() else []
    for clip in clips:
        name, part = split_source(clip.pop("audio"))
        inside = Path(name).is_relative_to(voice.path)
        clip["key"] = source_of(Path(name).relative_to(voice.path), part).replace("\\", "/") if inside else ""
    return clips


def samples(voice: VoiceFolder) -> list[dict[str, Any]]:
    """Of the newest run that has any: each sentence, with the files of its recording and of its steps."""
    numbers = {
        path.parent.parent.name for path in voice.runs.glob("*/samples/*") if path.parent.parent.name.isdecimal()
    }
    if not numbers:
        return []
    run = voice.runs / max(numbers, key=int)
    texts = {re.sub(r"[^A-Za-z0-9_-]", "_", clip["id"][-40:]): clip["text"] for clip in held_out(voice, run)}
    found = []
    for folder in sorted(path.parent for path in run.glob("samples/*/recording.wav")):
        steps = sorted(int(path.stem[5:]) for path in folder.glob(f"step-{'[0-9]' * 9}.wav"))
        if steps and (text := texts.get(folder.name.rpartition("-")[0], "" if not texts else None)) is not None:
            found.append({"text": text, "folder": folder.relative_to(voice.runs).as_posix(), "steps": steps})
    return found
