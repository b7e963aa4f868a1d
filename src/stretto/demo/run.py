"""Recordings to speech in a few minutes, with nothing but the package."""

from pathlib import Path

from stretto.display import quoted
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
_SETTINGS = {
    "audio.sample_rate": 16000,
    "text.phonemes": "",
    "train.frame_budget": 1500,
}  # characters need no espeak-ng


def run_demo(out: Path, minutes: float = MINUTES) -> Path:
    """Train into `out`, and return the path of the spoken sentence."""
    path, stored = out / "demo.wav", RunFolder(out).stored_config()
    require_replaceable([path], lambda _: stored is not None)
    log.info("Training for %g minutes on synthetic speech: sentences spoken by espeak-ng.", minutes)
    steps = train(CORPUS, out, minutes=minutes, settings={} if stored else _SETTINGS).step
    if steps < _ENOUGH_STEPS:
        log.warning(
            "This machine managed %d steps in that time, and the voice needs about %d to be clear. For a better one:"
            "\n  %s",
            *(
                steps,
                _ENOUGH_STEPS,
                f"stretto train {quoted(CORPUS)} --out {quoted(out)} --minutes 10",
            ),
        )
    Voice.load(out).speak(SENTENCE).save(path)
    return path
