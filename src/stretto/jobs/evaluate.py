"""Scoring a voice."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from stretto.evaluation.scoring import Evaluation, score
from stretto.events import Listener
from stretto.files import StrPath
from stretto.jobs.running import job
from stretto.voice.loading import open_voice

__all__ = ["Evaluation", "evaluate"]


def evaluate(
    run: StrPath,
    *,
    vocoder: StrPath | None = None,
    sentences: Sequence[str] | None = None,
    checkpoint: str | int = "latest",
    settings: Mapping[str, Any] | None = None,
    recogniser: str | None = None,
    speaker: str | None = None,
    progress: bool = True,
    on_event: Listener | None = None,
    stop: threading.Event | None = None,
) -> Evaluation:
    """Score a voice on `sentences`, or on its held-out ones. A vocoder's run is scored on its held-out recordings.

    A voice with several speakers is scored for each, or for `speaker` alone.
    """
    with job(progress, on_event, stop):
        return score(open_voice(Path(run), checkpoint, settings), vocoder, sentences, speaker, recogniser)
