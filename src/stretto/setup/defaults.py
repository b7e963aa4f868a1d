"""The settings that suit a new voice's dataset and device, where the user has chosen none."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch

from stretto.audio.parts import read_source
from stretto.audio.quality import measure
from stretto.audio.waveform import UnusableAudioError, load_recording
from stretto.data.clips import Corpus
from stretto.data.readers.corpus import read_corpus
from stretto.data.sessions import room_signs
from stretto.display import counted
from stretto.errors import InputError
from stretto.events import Log
from stretto.settings import flatten
from stretto.setup.configure import RunConfig, Source, resolve
from stretto.setup.fine_tune import configure_fine_tuning, fits
from stretto.starter import STARTER, Init
from stretto.text.choosing import settings_for
from stretto.text.languages import UNDETERMINED, base_code, guess_language
from stretto.training.settings import LIMITS
from stretto.voice.loading import open_voice

log = Log(__name__)

_CLIPS_MEASURED = 48
_NARROW_RATE = 16000
_MINUTES_FOR_BASE = 120  # of speech, and only on a GPU
# Minutes of training for each minute of speech, and the least and the most. More time overfits a small dataset.
_TIME = {"cpu": (1 / 3, 2, 60), "gpu": (1 / 12, 1, 120)}
# For these minutes of speech: the weight decay toward the starter, and the factor on it for reading the text.
_SPEECH = (1, 5, 20, 60)
_PULLS = {"en": ((8, 4, 0.6, 0.1), (16, 8, 2, 1))}
_PULLS_IN_A_NEW_LANGUAGE = (8, 1.6, 0.4, 0.1), (1, 1, 1, 1)  # its reading has to be learnt
_WORTH_IF_CLEANED = 0.2  # of a dry minute, since a voice would also learn the cleaner's guesses
_LITTLE_SPEECH = 10  # minutes; it is learnt sooner in many small steps
_FINE_TUNING: dict[str, object] = {
    "model.decoder_dropout": 0.1,
    "train.flat_start_steps": 0,  # the starter aligns a new speaker at once
    "train.optimizer.lr": 2e-3,
    "train.optimizer.warmup_steps": 20,
    "train.optimizer.muon_rows": 96,
    "train.optimizer.anchored": True,
}


class Start(NamedTuple):
    config: RunConfig
    init: Path | None  # whose weights a new run takes


class _Speech(NamedTuple):
    minutes: float
    rate: int  # the highest
    cleaned: bool = False


def _reading(corpus: Corpus, config: RunConfig, must_know: bool) -> dict[str, str]:
    language = config.text.language or corpus.language or guess_language([clip.text for clip in corpus.clips])
    if language not in ("", UNDETERMINED):
        return settings_for(language)
    unclear = f"{corpus.metadata}: the transcripts' language is unclear. Give it with --language, as in --language en."
    if must_know:
        raise InputError(unclear)
    log.warning("%s Until then they are read as characters.", unclear)
    return {}


def _measure(corpus: Corpus, config: RunConfig) -> _Speech:
    """From a few of the clips."""
    clips, seconds, rate, qualities = sorted(corpus.clips, key=lambda clip: clip.id), [], 0, []
    for clip in clips[:: len(clips) // _CLIPS_MEASURED + 1]:
        with suppress(OSError, UnusableAudioError):  # the check of the dataset names it
            recording = load_recording(read_source(clip.source), config.audio)
            seconds.append(len(recording.samples) / config.audio.sample_rate)
            rate = max(rate, recording.source_rate)
            qualities.append(measure(recording.source_samples, recording.source_rate))
    cleaned = config.data.clean != "off" and bool(qualities) and any(room_signs(np.concatenate(qualities)))
    return _Speech(len(clips) * fmean(seconds or [0]) / 60, rate, cleaned)


def _on_cuda(device: str) -> bool:
    return device != "cpu" and torch.cuda.is_available()


def usual_minutes(speech_minutes: float, device: str = "auto") -> float:
    """Of training. `device` is as train.device."""
    share, least, most = _TIME["gpu" if _on_cuda(device) else "cpu"]
    return min(max(round(share * speech_minutes), least), most)


def _suits_the_starter(sources: Sequence[Source]) -> bool:
    """It knows sounds, and no letters."""
    config = resolve(sources)
    return config.size == "small" and bool(config.text.phonemes) and fits(STARTER, sources)


def _from_starter(speech: _Speech, phonemes: str) -> dict[str, object]:
    """The less speech there is, the harder the weights are held to the starter's, so that time cannot overfit it."""
    worth = speech.minutes * (_WORTH_IF_CLEANED if speech.cleaned else 1)
    pull, text_pull = (
        round(float(np.exp(np.interp(np.log(max(worth, _SPEECH[0])), np.log(_SPEECH), np.log(pulls)))), 2)
        for pulls in _PULLS.get(base_code(phonemes), _PULLS_IN_A_NEW_LANGUAGE)
    )
    budget, segment = (1000, 16) if speech.minutes < _LITTLE_SPEECH else (2000, 32)
    batch = {"train.frame_budget": budget, "train.segment_frames": segment}
    return _FINE_TUNING | batch | {"train.optimizer.weight_decay": pull, "train.text_pull": text_pull}


def _to_go_on(init: Path, given: Sequence[Source], dataset: Path) -> list[Source]:
    """A voice that came from the starter learns more speech as the starter would."""
    trained = open_voice(init).checkpoint.state.config
    if not trained.get("train", {}).get("optimizer", {}).get("anchored"):
        return []
    config = resolve([Source(str(init), trained | {"data": {}}), *given])
    if not config.recipe_type.suits_its_data:
        return []
    speech = _measure(read_corpus(dataset, config.data, needs_text=True), config)
    minutes = usual_minutes(speech.minutes, config.train.device)
    return [Source("the defaults", _from_starter(speech, config.text.phonemes) | {"train.minutes": minutes})]


def suited(given: Sequence[Source], dataset: Path, init: Init = None, trains: bool = True) -> Start:
    """A new run's settings and first weights. The published models keep their published settings."""
    if isinstance(init, Path) and init != STARTER:
        return Start(configure_fine_tuning(init, [*_to_go_on(init, given, dataset), *given]), init)
    config = configure_fine_tuning(STARTER, given) if init == STARTER else resolve(given)
    if not config.recipe_type.suits_its_data:
        return Start(config, None)
    named = {key for source in given for key in flatten(source.values)}
    corpus = read_corpus(dataset, config.data, needs_text=True)
    speech = _measure(corpus, config)
    large = _on_cuda(config.train.device) and speech.minutes >= _MINUTES_FOR_BASE and init != STARTER
    chosen: dict[str, object] = {"size": "base" if large else "small"}
    if "size" not in named and not named & {f"train.{limit}" for limit in LIMITS}:
        chosen["train.minutes"] = usual_minutes(speech.minutes, config.train.device)
    # With no usable clip, or uncut recordings, the check of the dataset has a better question than the language.
    if "text.phonemes" not in named and 0 < speech.minutes < len(corpus.clips):
        chosen |= _reading(corpus, config, must_know=trains and "family" not in named)
    sources = [Source("the defaults", chosen), *given]
    if init == STARTER or (init is None and _suits_the_starter(sources)):
        tuning = Source("the defaults", _from_starter(speech, resolve(sources).text.phonemes))
        start = Start(configure_fine_tuning(STARTER, [tuning, *sources]), STARTER)
    else:
        narrow = 0 < speech.rate <= _NARROW_RATE and not any(key.startswith("audio.") for key in named)
        start = Start(
            resolve([Source("the defaults", {"audio.sample_rate": _NARROW_RATE} if narrow else {}), *sources]), None
        )
    if trains:
        _announce(start, speech.minutes)
    return start


def _announce(start: Start, speech_minutes: float) -> None:
    config, origin = start.config, "the starter" if start.init else "scratch"
    reading = f"the phonemes of {config.text.phonemes}" if config.text.phonemes else "characters"
    time = f", for {config.train.minutes:g} minutes" if config.train.minutes else ""
    log.info(
        "For about %s of speech: a %s %s voice at %d Hz, from %s, on %s%s."
        " --size, --init, --language and --minutes choose otherwise.",
        counted(round(speech_minutes), "minute"),
        *(config.size, config.family, config.audio.sample_rate, origin, reading, time),
    )
