"""Judging a dataset's clips against each other, by how they sound."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stretto.audio.quality import NOISE, SPEECH, TONE, Quality
from stretto.data.clips import Example, Finding, Kind
from stretto.data.copies import copies
from stretto.data.flaws import flaws
from stretto.data.order import are_unrelated, find_slip
from stretto.data.readers.speakers import speakers_question
from stretto.data.settings import ALL_SPEAKERS, DataSettings
from stretto.data.voices import folders_differ, second_voice
from stretto.display import counted, listing, printable

Places = NDArray[np.intp]

# A shorter steady sound may be a word, such as "Ah" or "Shh".
_NOISE_SECONDS, _TONE_SECONDS = 0.5, 1.0
# A clip's pace is odd if it is this many times the dataset's, or as far under, and that makes a second's difference.
_ODD_PACE = 2.0
_CLIPS_FOR_A_PACE = 5
# With a smaller share of good clips, the voice needs the flawed ones too.
_GOOD_SHARE = 0.4
_NAMES_SHOWN = 5


class _Fault(NamedTuple):
    place: int
    kind: Kind
    reason: str
    skip: bool = True


class Screened(NamedTuple):
    kept: list[int]
    skipped: list[Finding]
    doubtful: list[Finding]
    unfit: str  # why no new voice should be trained on these clips, or ""


def _is_speech(quality: Quality) -> bool:
    """Tones make test data, which is taken as it is."""
    return bool((quality["sound"] == SPEECH).sum() > (quality["sound"] == TONE).sum())


def _copies(examples: Sequence[Example], groups: Sequence[Sequence[int]], has_text: bool) -> Iterator[_Fault]:
    for group in groups:
        first, *others = sorted(
            group, key=lambda at: (not examples[at].held_out, len(examples[at].id), examples[at].id)
        )
        name = printable(examples[first].id)
        if has_text and len({"".join(filter(str.isalnum, examples[at].text.lower())) for at in group}) > 1:
            yield _Fault(
                first, "words", f"its audio is also {printable(examples[others[0]].id)}'s, under another transcript"
            )
            yield from (_Fault(at, "words", f"its audio is also {name}'s, under another transcript") for at in others)
        else:
            yield from (_Fault(at, "copy", f"its audio is a copy of {name}'s") for at in others)


def _is_odd(seconds: NDArray[np.floating], symbols: NDArray[np.floating]) -> NDArray[np.bool_]:
    expected = symbols * np.median(seconds / symbols)
    odd: NDArray[np.bool_] = np.abs(np.log(expected / seconds)) >= np.log(_ODD_PACE)
    return odd & (np.abs(expected - seconds) > 1)


def _paces(examples: Sequence[Example], quality: Quality, places: Places) -> Iterator[_Fault]:
    """Long pauses alone make a clip only doubtful."""
    seconds, symbols = np.array([(examples[at].seconds, len(examples[at].spelling)) for at in places]).T
    spoken = _is_odd(np.maximum(quality["speech"][places], 0.01), symbols) & (quality["sound"][places] == SPEECH)
    pace = np.median(seconds / symbols)
    for at in np.flatnonzero(_is_odd(seconds, symbols)).tolist():
        reason = f"its text does not fit its length: {symbols[at] * pace:.1f} s of words in {seconds[at]:.1f} s"
        yield _Fault(places[at], "words", reason, bool(spoken[at]))


def _flaws(quality: Quality, places: Places) -> Iterator[_Fault]:
    found = list(flaws(quality[places]))
    skip = bool(1 - np.any([flaw.clips for flaw in found], 0).mean() >= _GOOD_SHARE)
    for kind, reason, clips in found:
        yield from (_Fault(at, kind, reason, skip) for at in places[clips])


def _slipped(examples: Sequence[Example], speech: Quality) -> str:
    whole, symbols = np.array([(example.seconds, len(example.spelling)) for example in examples]).T
    seconds = np.sqrt(
        whole * speech["speech"]
    )  # this follows the text better than either, since some pauses are written
    check = "If they are right, set data.screen=false."
    if slip := find_slip(seconds, symbols):
        first, last, earliest, latest = (printable(examples[at].place or examples[at].id) for at in slip[:4])
        end = "on" if slip.last >= len(examples) - 1 - abs(slip.shift) else f"to {last}"
        moved = f"{counted(abs(slip.shift), 'row')} {'up' if slip.shift > 0 else 'down'}"
        where = f"to {first}" if earliest == latest else f"from {earliest} to {latest}"
        return (
            f"from about {first} {end}, the transcripts have moved {moved}: each fits the length of another clip, as"
            f" {printable(examples[slip.first].id)}'s does. Listen {where}, and restore the transcript or the clip"
            f" that is missing. {check}"
        )
    if are_unrelated(seconds, symbols):
        return (
            "the transcripts' lengths have nothing to do with their clips', as when one column has been sorted alone."
            f" Give each clip its own transcript. {check}"
        )
    return ""


def _several_voices(examples: Sequence[Example], quality: Quality, good: Places) -> str:
    """`good` are the places of the speech that has no flaw."""
    if len({example.speaker for example in examples} - {""}) > 1:
        folders = [examples[at].speaker for at in good]
        if len(set(folders)) < 2 or folders_differ(quality[good], folders):
            return speakers_question("folders that may be different speakers'", examples)
    if not _is_speech(quality) or (second := second_voice(quality[good])) is None:
        return ""
    pitches = [f"{np.median(quality['pitch'][good[group]]):.0f} Hz" for group in (second, ~second)]
    return (
        f"seems to hold two speakers: {second.sum():,} clips are near {pitches[0]}, and the others near {pitches[1]}."
        " Remove one speaker's lines, or name each clip's speaker in a column and add --speakers. If it is all one"
        f" voice, set data.speaker='{ALL_SPEAKERS}'. The smaller group has:"
        + listing([examples[at].id for at in good[second]], _NAMES_SHOWN)
    )


def _faults(examples: Sequence[Example], quality: Quality, apart: bool, has_text: bool) -> Iterator[_Fault]:
    sound, seconds = quality["sound"], quality["speech"]
    is_speech = _is_speech(quality)
    for at in np.flatnonzero((sound == NOISE) & (seconds >= _NOISE_SECONDS)).tolist():
        yield _Fault(at, "no_speech", "it holds noise, and no speech")
    for at in np.flatnonzero((sound == TONE) & (seconds >= _TONE_SECONDS) & is_speech).tolist():
        yield _Fault(at, "no_speech", "it holds a hum or a tone, and no speech")

    speech, same, speakers = np.flatnonzero(sound == SPEECH), defaultdict(list), defaultdict(list)
    for place, example in enumerate(examples):
        speakers[example.speaker if apart else ""].append(place)
        if sound[place] != SPEECH or not is_speech:
            same[example.key].append(place)
    if is_speech:
        yield from _copies(examples, [speech[group].tolist() for group in copies(quality[speech])], has_text)
    for fault in _copies(examples, [group for group in same.values() if len(group) > 1], has_text):
        yield fault._replace(skip=is_speech)
    for places in map(np.array, speakers.values()):
        if is_speech and len(spoken := places[sound[places] == SPEECH]):
            yield from _flaws(quality, spoken)
        if has_text and len(places) >= _CLIPS_FOR_A_PACE:
            yield from _paces(examples, quality, places)


def screen(examples: Sequence[Example], quality: Quality, settings: DataSettings, has_text: bool) -> Screened:
    """Without `settings.screen`, every clip is kept, and what was found is only doubted."""
    faults = sorted(_faults(examples, quality, settings.speakers, has_text), key=lambda fault: fault.place)
    speech, unfit = quality["sound"] == SPEECH, ""
    if settings.screen and has_text:
        if _is_speech(quality):
            unfit = _slipped([examples[at] for at in np.flatnonzero(speech).tolist()], quality[speech])
        speech[[fault.place for fault in faults if fault.kind != "cut"]] = False
        if not (unfit or settings.speakers or settings.speaker):
            unfit = _several_voices(examples, quality, np.flatnonzero(speech))

    def finding(fault: _Fault) -> Finding:
        return Finding(examples[fault.place].id, fault.reason, fault.kind, examples[fault.place].speaker)

    skipped = {fault.place: fault for fault in reversed(faults) if fault.skip and settings.screen}
    return Screened(
        kept=[place for place in range(len(examples)) if place not in skipped],
        skipped=[finding(skipped[place]) for place in sorted(skipped)],
        # `checks.doubts` names all clipping, with its share.
        doubtful=[finding(fault) for fault in faults if fault.place not in skipped and fault.kind != "clipped"],
        unfit=unfit,
    )
