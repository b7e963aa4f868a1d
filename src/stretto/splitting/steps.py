"""From recordings to a dataset: find the pauses, hear the words, find them in the text, cut, and write."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from stretto.data.clips import Finding
from stretto.display import clock, excerpt, printable
from stretto.errors import InputError
from stretto.events import Log
from stretto.splitting.folder import DatasetFolder
from stretto.splitting.hearing import Transcriber, heard_in, sample
from stretto.splitting.plan import NO_PAUSE, NO_WORDS, NOT_IN_TEXT, Plan
from stretto.splitting.recording import LongRecording, open_recording
from stretto.splitting.report import SplitClip, SplitReport
from stretto.splitting.script import Script, read_script
from stretto.text.languages import base_code

log = Log(__name__)

# With less of both the speech and the text kept, the matches are chance, or quotations.
_LEAST_SHARE_MATCHED = 0.15
_LONG_SECONDS = 150  # enough that it pays to check the text on samples first


def _require_clips(report: SplitReport, named: str, text: Path | None, share_of_text: float) -> None:
    kept, lost = sum(clip.end - clip.start for clip in report.clips), defaultdict[str, float](float)
    for sound in report.left_out_audio:
        lost[sound.reason] += sound.end - sound.start
    if kept and max(kept / (kept + lost[NOT_IN_TEXT]), share_of_text) >= _LEAST_SHARE_MATCHED:
        return
    cause = max((NO_WORDS, NO_PAUSE, NOT_IN_TEXT), key=lost.__getitem__)
    if kept or cause == NOT_IN_TEXT:
        longest = max(report.left_out_audio, key=lambda sound: (sound.reason == NOT_IN_TEXT, len(sound.heard)))
        raise InputError(
            f"{text}: does not match {named}. At {clock(longest.start)} the speech is {excerpt(longest.heard, 80)},"
            f" heard as the language '{report.language}'. Give the text that was read, correct --language, or leave"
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


def split_into(out: Path, paths: Sequence[Path], text: Path | None, language: str, recogniser: str) -> SplitReport:
    if not paths:
        raise InputError("No recording is given. Give one or more audio or video files.")
    for at, path in enumerate(paths):
        with open_recording(path):  # the last is refused before hours are spent on the first
            if any(map(path.samefile, paths[:at])):
                raise InputError(f"{path}: is given twice. Give each recording once.")
    named = f"{paths[0]} and {len(paths) - 1} more" if len(paths) > 1 else str(paths[0])
    written, folder = read_script(text) if text else "", DatasetFolder(out, paths)
    folder.check()
    recordings = list(map(LongRecording, paths))
    if not (samples := sample(recordings)):
        raise InputError(
            f"{named}: is silent, or its channels cancel each other out. Check that it plays, and that the microphone"
            " was on."
        )

    transcriber = Transcriber(recogniser, base_code(language), [sound for _, sound in samples])
    report = SplitReport(out, code := transcriber.language, recogniser, not text, sum(r.seconds for r in recordings))
    if not language:
        log.info("The language is heard as '%s'. Give --language if that is wrong.", printable(code))
    script = Script(written, code) if text else None
    if script and report.seconds > _LONG_SECONDS:
        heard = [heard_in([phrase], code) for phrases in transcriber.hear_windows(samples) for phrase in phrases]
        if not any(script.matcher.match(heard)):
            log.warning("%s has none of the speech that was sampled. If it is the wrong text, stop with Ctrl-C.", text)

    plans: list[Plan] = []
    for number, (each, phrases) in enumerate(zip(recordings, transcriber.phrases(recordings), strict=True), 1):
        plans.append(plan := Plan(each, phrases, code, script, plans[-1].cursor if plans else 0))
        for place, cut in enumerate(plan.cuts, 1):
            name = f"{number:0{max(len(str(len(paths))), 3)}}_{place:05}"
            report.clips.append(
                SplitClip(name, plan.transcript(cut), each.path, round(cut.start, 3), round(cut.end, 3))
            )
            report.doubtful.extend(Finding(name, reason) for reason in plan.doubts(cut))
        report.left_out_audio.extend(plan.left_out())
        report.notes.extend(each.notes if plan.cuts else [*each.notes, f"{each.path} gives no clips."])
    kept = [plan.words(cut) for plan in plans for cut in plan.cuts]
    _require_clips(report, named, text, sum(map(len, kept)) / len(script.passage.words) if script else 0.0)
    if script:
        report.left_out_text.extend(script.left_out((m for plan in plans for m in plan.matches if m), kept))
    folder.write(report, recordings)
    return report
