"""Recordings to speech in a few minutes, with nothing but the package."""

import shlex
from pathlib import Path
from typing import Any

from stretto.events import Log
from stretto.jobs.train import train
from stretto.overwriting import require_replaceable
from stretto.runs.folder import RunFolder
from stretto.voice.voice import Voice

log = Log(__name__)

CORPUS = Path(__file__).parent / "corpus"
SENTENCE = "This little voice can speak very fast."
# A limit in time, not steps, so that a slow machine ends on time too.
MINUTES = 2.0
_ENOUGH_STEPS = 300
_MODEL = "source-filter"
_SETTINGS = {"audio.sample_rate": 16000, "train.frame_budget": 1500}


def run_demo(out: Path, minutes: float = MINUTES) -> Path:
    """Train into `out`, and return the path of the spoken sentence."""
    path, stored = out / "demo.wav", RunFolder(out).stored_config()
    require_replaceable([path], lambda _: stored is not None)
    log.info("Training for %g minutes on synthetic speech: sentences spoken by espeak-ng.", minutes)
    # A folder that holds an earlier demo goes on with its own model.
    new = {"model": _MODEL, "size": "small", "settings": _SETTINGS}
    options: dict[str, Any] = {} if stored else new
    steps = train(CORPUS, out, minutes=minutes, **options).step
    if steps < _ENOUGH_STEPS:
        log.warning(
            "This machine managed %d steps in that time, and the voice needs about %d to be clear. For a better one:"
            "\n  %s",
            *(
                steps,
                _ENOUGH_STEPS,
                shlex.join(["stretto", "train", str(CORPUS), "--out", str(out), "--minutes", "10"]),
            ),
        )
    Voice.load(out).speak(SENTENCE).save(path)
    return path
