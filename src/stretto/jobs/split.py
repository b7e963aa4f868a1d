"""Cutting long recordings into a dataset."""

import os
import threading
from collections.abc import Sequence
from pathlib import Path

from stretto.events import Listener
from stretto.files import StrPath
from stretto.jobs.running import job
from stretto.recognition.recogniser import MULTILINGUAL_RECOGNISER
from stretto.splitting.report import SplitReport
from stretto.splitting.steps import split_into

__all__ = ["SplitReport", "split"]


def split(
    recordings: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    text: StrPath | None = None,
    language: str | None = None,
    recogniser: str | None = None,
    speaker: int | None = None,
    one_speaker: bool = False,
    progress: bool = True,
    on_event: Listener | None = None,
    stop: threading.Event | None = None,
) -> SplitReport:
    """Cut `recordings`, or folders of them, in their pauses, and add the clips to the dataset `out`.

    The transcripts are from the file `text`, or else from Whisper. Without a `language`, Whisper finds it. If several
    people are heard, `SeveralVoicesError` lists them: then keep one `speaker`, or say that there is `one_speaker`.
    """
    paths = [Path(recordings)] if isinstance(recordings, str | os.PathLike) else list(map(Path, recordings))
    name = recogniser or MULTILINGUAL_RECOGNISER
    with job(progress, on_event, stop):
        return split_into(
            Path(out), paths, None if text is None else Path(text), language or "", name, speaker, one_speaker
        )
    return SplitReport(Path(out), language or "", name, text is None, 0.0, stopped=True)
