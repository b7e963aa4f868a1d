"""Who says what in an evaluation, and the recordings that it is compared with."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from importlib.resources import files

from stretto.audio.parts import read_source
from stretto.audio.settings import AudioSettings
from stretto.audio.waveform import Samples, UnusableAudioError, load_recording
from stretto.display import counted
from stretto.errors import InputError
from stretto.events import Log
from stretto.recognition.error_rates import words_of
from stretto.recognition.recogniser import language_to_score
from stretto.runs.held_out import HeldOutClip
from stretto.text.languages import language_of
from stretto.text.sentences import cut_at_sentence_ends
from stretto.voice.loading import Stored, held_out_clips

log = Log(__name__)

SECONDS = 75  # of each speaker. Distance falls as speech is added, so it is always taken on this much
RATE = 16000  # of the recordings, whatever the voice's, so that a narrow band is heard as a loss
_FULL_SPEAKERS = 4  # more than these share their time
_CHARACTERS_PER_SECOND = 16
_LONGEST_TEXT = 300


@dataclass(frozen=True, eq=False)
class Line:
    speaker: str  # "" in a voice with no names
    text: str  # "" for a vocoder's clip with no transcript
    recording: Samples | None = None
    source: Samples | None = None  # for a vocoder, the recording at its own rate
    words_only: bool = False  # its sound is not scored


@dataclass(frozen=True)
class Script:
    lines: list[Line] = field(default_factory=list)
    recordings: dict[str, list[Samples]] = field(default_factory=dict)  # what each speaker's sound is compared with


def own_sentences(language: str) -> list[str]:
    """Written for Stretto, so no voice has trained on them. Most languages have none."""
    found = {each.name: each for each in (files("stretto.evaluation") / "sentences").iterdir()}.get(f"{language}.txt")
    return found.read_text("utf-8").splitlines() if found else []


def _language(trained: Stored, sentences: Sequence[str] | None) -> str:
    text = trained.text
    if texts := sentences or [clip.text for clip in held_out_clips(trained)]:
        return language_to_score(text, texts)
    # A new voice names any language but English. Of an older or imported one, only the letters tell.
    is_english = (text.reading == "v2" and text.expand_english) or "".join(filter(str.isalpha, text.symbols)).isascii()
    if not (language_of(text) or is_english):
        raise InputError(f"{trained.path}: does not name its language. Give --file with sentences in it.")
    return language_of(text) or "en"


def common_language(voices: Sequence[Stored], sentences: Sequence[str] | None) -> str:
    first, *others = (_language(trained, sentences) for trained in voices)
    for trained, other in zip(voices[1:], others, strict=True):
        if other != first:
            raise InputError(
                f"{trained.path}: speaks '{other}' and {voices[0].path} speaks '{first}', so they have no sentences in"
                " common. Evaluate each alone."
            )
    return first


def _casts(voices: Sequence[Stored], speaker: str | None) -> list[tuple[str, ...]]:
    """Each has a speaker of each voice. A voice alone is heard in all its speakers, and otherwise in one."""
    if speaker is None and len(voices) == 1:
        return [(name,) for name in voices[0].speakers or [""]]
    named = [trained for trained in voices if trained.speakers] or voices
    ids = [trained.speaker_id(speaker) if any(trained is each for each in named) else None for trained in voices]
    return [tuple("" if i is None else trained.speakers[int(i)] for trained, i in zip(voices, ids, strict=True))]


def _held_out(trained: Stored) -> dict[str, dict[str, Line]]:
    """By speaker, and then by what a clip is known by in other runs. A voice's words need no recordings."""
    found, unread = dict[str, dict[str, Line]](), list[str]()

    def line(name: str, clip: HeldOutClip) -> Line:
        try:
            data = read_source(clip.audio)
            source = load_recording(data, trained.audio).samples if trained.model.takes == "mels" else None
            return Line(name, clip.text, load_recording(data, AudioSettings(sample_rate=RATE)).samples, source)
        except (OSError, UnusableAudioError) as error:
            unread.append(
                f"{clip.audio}: this held-out clip cannot be read ({error}). Restore it, or correct its path in"
                f" {trained.path / 'held_out.json'}."
            )
            return Line(name, clip.text)

    for clip in held_out_clips(trained):
        name = clip.speaker if trained.speakers else ""
        found.setdefault(name, {})[clip.text or clip.id] = line(name, clip)
    if unread and trained.model.takes == "mels":
        raise InputError(unread[0])
    if unread:
        log.warning("The speech is not compared with %s. %s", counted(len(unread), "recording"), unread[0])
    return found


def _seconds(line: Line) -> float:
    return len(line.text) / _CHARACTERS_PER_SECOND if line.recording is None else len(line.recording) / RATE


def _first(seconds: float, lines: Sequence[Line]) -> Sequence[Line]:
    """The first lines that come nearest to this length, and at least one."""
    for count, line in enumerate(lines):
        if count and _seconds(line) / 2 > seconds:
            return lines[:count]
        seconds -= _seconds(line)
    return lines


def _pieces(sentences: Sequence[str], trained: Stored, language: str) -> Iterator[str]:
    """A long text is scored a sentence at a time, and one with no words, such as a row of stars, not at all."""
    for text in sentences:
        pieces = [text]
        if len(text) > _LONGEST_TEXT:
            whole = cut_at_sentence_ends(" ".join(text.split()), trained.text)
            pieces = [cut for each in whole for cut in textwrap.wrap(each, _LONGEST_TEXT)]
        yield from (piece for piece in pieces if words_of(piece, language))


def scripts_for(
    voices: Sequence[Stored], sentences: Sequence[str] | None, speaker: str | None, language: str
) -> list[Script]:
    """The same texts for each voice: `sentences`, or else those that all hold out, made up with Stretto's own."""
    first, casts, scripts = voices[0], _casts(voices, speaker), [Script() for _ in voices]
    vocoders = [trained for trained in voices if trained.model.takes == "mels"]
    own = [] if vocoders else own_sentences(language)
    texts = own if sentences is None else list(_pieces(sentences, first, language))
    seconds, held_out = SECONDS * min(_FULL_SPEAKERS / len(casts), 1), [_held_out(trained) for trained in voices]
    for cast in casts:
        held = [clips.get(name, {}) for clips, name in zip(held_out, cast, strict=True)]
        # A sentence that only some hold out may have been trained on by the others.
        shared = [key for key in held[0] if sentences is None and all(key in clips for clips in held)]
        offered = [held[0][key] for key in shared] + [Line("", text) for text in texts if text not in shared]
        count = len(_first(seconds, offered) if sentences is None else offered)
        for script, name, clips in zip(scripts, cast, held, strict=True):
            script.lines.extend(replace(clips[key], words_only=place >= count) for place, key in enumerate(shared))
            script.lines.extend(Line(name, line.text) for line in offered[len(shared) : count])
            compared = [clips[key] for key in shared[:count]] or _first(seconds, list(clips.values()))
            script.recordings[name] = [line.recording for line in compared if line.recording is not None]
    if scripts[0].lines:
        return scripts
    if sentences is not None:
        raise InputError("There are no words to score. Give some sentences.")
    lack = "holds no clips out" if len(voices) == 1 else "holds out no clip that the others do"
    if vocoders:
        raise InputError(f"{vocoders[0].path}: {lack}. Train on the same data with data.validation_fraction above 0.")
    raise InputError(
        f"{first.path}: {lack}, and Stretto has no sentences in '{language}'. Give --file with about 20 sentences that"
        " were not trained on, one on each line."
    )
