"""The user's own list of the clips to hold out. It may name clips of the dataset, or add others."""

import os
from dataclasses import replace

from stretto.data.clips import Clip, Corpus, Finding, transcript_fault
from stretto.data.settings import DataSettings
from stretto.errors import InputError


def _identity(clip: Clip) -> tuple[str, object]:
    return os.path.abspath(clip.path), clip.part  # noqa: PTH100 - resolving links for each clip is slow


def hold_out(corpus: Corpus, listed: Corpus | None, settings: DataSettings, needs_text: bool) -> None:
    """`listed` is None if the list was not found."""
    if listed is None:
        absent = f"{settings.validation_list}: this list of held-out clips is not in the dataset's folder"
        if not settings.validation_list_optional:
            raise InputError(f"{absent}, nor at that path. Correct data.validation_list, or leave it unset.")
        corpus.notes.append(f"{absent}, so a share of the clips is held out instead.")
        return
    others = {_identity(clip): clip for clip in listed.clips}
    corpus.clips = [
        replace(clip, held_out=True) if others.pop(_identity(clip), None) else clip for clip in corpus.clips
    ]
    known = {finding.id for finding in corpus.skipped}
    corpus.skipped += [finding for finding in listed.skipped if finding.id not in known]
    for clip in others.values():
        if not (fault := transcript_fault(clip.text) if needs_text else ""):
            corpus.clips.append(replace(clip, held_out=True))
        elif clip.id not in known:
            corpus.skipped.append(Finding(clip.id, f"{fault} ({listed.metadata.name})", "list", clip.speaker))
