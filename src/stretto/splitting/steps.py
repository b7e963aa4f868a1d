"""From recordings to a dataset: find the pauses, hear the words, find them in the text, cut, and write."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from stretto.data.clips import Finding
from stretto.display import clock, excerpt, printable
from stretto.errors import InputError
from stretto.events import Log
from stretto.splitting.folder import DatasetFolder, add_clips
from stretto.splitting.hearing import Transcriber, heard_in, sample
from stretto.splitting.plan import NO_PAUSE, NO_WORDS, NOT_IN_TEXT, Plan
from stretto.splitting.recording import LongRecording, find_recordings
from stretto.splitting.report import SplitClip, SplitReport
from stretto.splitting.script import Script, read_script
from stretto.splitting.voices import require_one_voice
from stretto.text.languages import base_code

log = Log(__name__)

# With less of both the speech and the text kept, the matches are chance, or quotations.
_LEAST_SHARE_MATCHED = 0.15
_LONG_SECONDS = 150  # enough that it pays to check the text on samples first


def _require_clips(plans: Sequence[Plan], named: str, text: Path | None, language: str, share_of_text: float) -> None:
    kept, lost = sum(cut.end - cut.start for plan in plans for cut in plan.cuts), defaultdict[str, float](float)
    for sound in (left_out := [sound for plan in plans for sound in plan.left_out()]):
        lost[sound.reason] += sound.end - sound.start
    if kept and max(kept / (kept + lost[NOT_IN_TEXT]), share_of_text) >= _LEAST_SHARE_MATCHED:
        return
    cause = max((NO_WORDS, NO_PAUSE, NOT_IN_TEXT), key=lost.__getitem__)
    if kept or cause == NOT_IN_TEXT:
        longest = max(left_out, key=lambda sound: (sound.reason == NOT_IN_TEXT, len(sound.heard)))
        raise InputError(
            f"{text}: does not match {named}. At {clock(longest.start)} the speech is {excerpt(longest.heard, 80)},"
            f" heard as the language '{language}'. Give the text that was read, correct --language, or leave"
            " out --text to have the speech transcribed."
        )
    if cause == NO_PAUSE:
        raise InputError(
            f"{named}: has no pauses to cut in, as when music or loud noise lies under the words. Give a recording of"
            " the voice alone."
        )
    if lost[NO_WORDS] == sum(lost.values()):
        raise InputError(f"{named}: no speech was heard, only music or noise. Give a recording of a voice.")
    raise InputError(f"{named}: has too little speech for a clip. Give a longer recording.")


def _distinct(paths: Sequence[Path], notes: list[str]) -> list[LongRecording]:
    found: dict[str, LongRecording] = {}
    for each in map(LongRecording, paths):
        if (first := found.setdefault(each.digest, each)) is not each:
            notes.append(f"{each.name} is a copy of {first.name}, and is left out.")
    return list(found.values())


def split_into(
    out: Path,
    given: Sequence[Path],
    text: Path | None,
    language: str,
    recogniser: str,
    speaker: int | None,
    one_speaker: bool,
) -> SplitReport:
    if one_speaker and speaker is not None:
        raise InputError("--speaker and --one-speaker contradict each other. Give one of them.")
    paths, notes = find_recordings(given), list[str]()
    named = f"{paths[0]} and {len(paths) - 1} more" if len(paths) > 1 else str(paths[0])
    written, folder = read_script(text) if text else "", DatasetFolder(out)
    recordings = _distinct(paths, notes)
    if not (samples := sample(recordings)):
        raise InputError(
            f"{named}: is silent, or its channels cancel each other out. Check that it plays, and that the microphone"
            f" was on.{''.join(f' {note}' for each in recordings for note in each.notes)}"
        )

    transcriber = Transcriber(recogniser, base_code(language), [sound for _, sound in samples])
    code, seconds, others = (
        transcriber.language,
        sum(each.seconds for each in recordings),
        folder.other_clips(recordings),
    )
    if others and base_code(stored := folder.record.language) != code:
        raise InputError(
            f"{named}: is in the language {excerpt(code)}, and {out} is in {excerpt(stored)}. Give --out another"
            f" folder, or give --language {printable(stored)} if that is what is spoken."
        )
    if not language:
        log.info("The language is heard as '%s'. Give --language if that is wrong.", printable(code))
    if text and seconds > _LONG_SECONDS:
        sampled = [phrase for phrases in transcriber.hear_windows(samples) for phrase in phrases]
        if not any(
            Script(written, heard_in(sampled, code), code).matcher.match([heard_in([p], code) for p in sampled])
        ):
            log.warning("%s has none of the speech that was sampled, so it may be the wrong text.", text)

    heard, plans = list(transcriber.phrases(recordings)), list[Plan]()
    script = (
        Script(written, heard_in([phrase for phrases in heard for phrase in phrases], code), code) if text else None
    )
    for each, phrases in zip(recordings, heard, strict=True):
        plans.append(Plan(each, phrases, code, script, plans[-1].cursor if plans else 0))
    words = sum(len(plan.words(cut)) for plan in plans for cut in plan.cuts)
    _require_clips(plans, named, text, code, words / max(len(script.passage.words), 1) if script else 0.0)
    if not one_speaker:
        require_one_voice(plans, speaker, others)

    report = SplitReport(out, language or code, recogniser, not text, seconds, notes=notes)
    for plan in plans:
        for cut, doubts in zip(plan.cuts, plan.doubts(), strict=True):
            name, times = str(len(report.clips)), (round(cut.start, 3), round(cut.end, 3))
            report.clips.append(SplitClip(name, plan.transcript(cut), plan.recording.path, *times))
            report.doubtful.extend(Finding(name, reason) for reason in doubts)
        report.left_out_audio.extend(plan.left_out())
        notes += (
            plan.recording.notes if plan.cuts else [*plan.recording.notes, f"{plan.recording.name} gives no clips."]
        )
    if script:
        kept = (plan.words(cut) for plan in plans for cut in plan.cuts)
        report.left_out_text.extend(script.left_out((m for plan in plans for m in plan.matches if m), kept))
    return add_clips(report, recordings)
