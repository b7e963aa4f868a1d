"""Who says what in an evaluation, and the recordings that it is compared with."""

from collections.abc import Collection, Sequence

from stretto.audio.parts import read_source
from stretto.audio.waveform import Samples, UnusableAudioError, load_recording
from stretto.errors import InputError
from stretto.events import Log
from stretto.runs.held_out import HeldOutClip
from stretto.voice.loading import Stored, held_out_clips

log = Log(__name__)


def held_out(trained: Stored, remedy: str) -> list[HeldOutClip]:
    if not (clips := held_out_clips(trained)):
        raise InputError(f"{trained.path}: holds no clips out. {remedy}.")
    return clips


def recording(trained: Stored, clip: HeldOutClip) -> Samples:
    if not clip.audio:
        raise InputError(f"{trained.path}: holds no recordings. Score the run that it came from.")
    try:
        return load_recording(read_source(clip.audio), trained.audio).samples
    except (OSError, UnusableAudioError) as error:
        raise InputError(
            f"{clip.audio}: this held-out clip cannot be read ({error}). Restore it, or correct its path in"
            f" {trained.path / 'held_out.json'}."
        ) from None


def recordings(trained: Stored, speakers: Collection[str]) -> dict[str, list[Samples]]:
    """A voice's words can be scored without them."""
    try:
        clips = held_out(trained, "Train with data.validation_fraction above 0")
        return {name: [recording(trained, clip) for clip in clips if clip.speaker == name] for name in speakers}
    except InputError as error:
        log.warning("Likeness and the recordings' naturalness are not scored. %s", error)
        return {}


def script_of(trained: Stored, sentences: Sequence[str] | None, speaker: str | None) -> list[tuple[str, str]]:
    """A held-out sentence is its own speaker's, and any other is said by each."""
    chosen = trained.speaker_id(speaker)
    speakers = trained.speakers or [""] if speaker is None or chosen is None else [trained.speakers[int(chosen)]]
    lines = [(clip.speaker, clip.text) for clip in held_out(trained, "Give --file")] if sentences is None else []
    texts = [text for _, text in lines] if sentences is None else sentences
    own = {name: [text for whose, text in lines if whose == name] for name in speakers}
    return [(name, text) for name in speakers for text in own[name] or texts]
