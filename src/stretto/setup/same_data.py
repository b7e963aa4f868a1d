"""Whether a dataset is the one that a run was trained on, though it may have been edited, grown or moved."""

import shutil
from contextlib import suppress

from stretto.audio.parts import read_source
from stretto.audio.waveform import UnusableAudioError
from stretto.data.cache.locations import digest
from stretto.data.dataset import Dataset
from stretto.display import listing, quoted
from stretto.errors import InputError
from stretto.events import Log
from stretto.files import replacing
from stretto.runs.checkpoints import Checkpoint
from stretto.runs.clip_list import marks_of, read_clip_list
from stretto.runs.folder import RunFolder
from stretto.runs.held_out import HeldOutClip, read_held_out

log = Log(__name__)


def _held_out(run: RunFolder) -> list[HeldOutClip]:
    with suppress(InputError):
        return read_held_out(run.held_out)
    return []


def _is_among(clip: HeldOutClip, dataset: Dataset) -> bool:
    """By its sound if the file is still where it was, since two people may read the same numbered prompts."""
    namesakes = [each for each in dataset.examples if each.id == clip.id]
    with suppress(OSError, UnusableAudioError):
        key = digest(read_source(clip.audio))
        if all(each.source != clip.audio for each in namesakes):
            return any(each.key == key for each in dataset.examples)
    return any(each.text == clip.text for each in namesakes)


def share_in_common(run: RunFolder, dataset: Dataset) -> float | None:
    """Of the smaller of the run's clips and the dataset's. Without a list of the run's, its held-out ones stand in."""
    if before := read_clip_list(run.clip_list):
        now = marks_of(example.key for example in dataset.examples)
        return len(before & now) / min(len(before), len(now))
    clips = _held_out(run)
    return sum(_is_among(clip, dataset) for clip in clips) / len(clips) if clips else None


def require_same_data(run: RunFolder, checkpoint: Checkpoint, dataset: Dataset) -> None:
    """Training on replaces the run's checkpoints, so it must not make another voice of them."""
    if dataset.fingerprint() == checkpoint.state.data_fingerprint:
        return
    remedy = f"Train into another folder, with --init {quoted(run.path)} to start from this voice."
    share = share_in_common(run, dataset)
    if share is not None and share < 0.5:
        raise InputError(
            f"{run.path}: was trained on other recordings than most of those in {dataset.metadata}, and training on"
            f" would replace its voice. {remedy}"
        )
    if dataset.speakers and (gone := {clip.speaker for clip in _held_out(run)} - {"", *dataset.speakers}):
        raise InputError(
            f"{dataset.metadata}: no longer has clips of these speakers, whose voices would drift. Put them back."
            f" Or leave them out of a new voice: {remedy}{listing(sorted(map(repr, gone)))}"
        )
    log.warning(
        "%s has changed since step %d, or is read differently, so the batches may differ.",
        dataset.metadata,
        checkpoint.state.step,
    )
    if not run.clip_list.exists():  # so the answer rests on a few clips, or on none
        with replacing(copy := checkpoint.path.with_name(f"kept-{checkpoint.path.name}")) as partial:
            shutil.copyfile(checkpoint.path, partial)
        log.info("%s keeps the weights from before.", copy)
