"""Cutting long recordings into a dataset."""

import json
import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from stretto import events
from stretto.audio.waveform import Samples
from stretto.data.clips import Finding
from stretto.display import clock, excerpt, printable
from stretto.errors import InputError
from stretto.events import Log
from stretto.files import StrPath
from stretto.jobs.running import job
from stretto.recognition.recogniser import MULTILINGUAL_RECOGNISER
from stretto.splitting.folder import DatasetFolder, clip_id
from stretto.splitting.hearing import Listener, Phrase, Window, hear_windows, heard_in
from stretto.splitting.matching import Match, Matcher
from stretto.splitting.passes import Survey, listen, sample, survey
from stretto.splitting.plan import NO_PAUSE, NO_WORDS, NOT_IN_TEXT, LeftOutSound, Plan, SplitClip
from stretto.splitting.recording import excerpts, mono, open_recording
from stretto.splitting.script import Script, read_script
from stretto.text.languages import base_code

log = Log(__name__)

# With less of both the speech and the text kept, the matches are chance, or quotations.
_LEAST_SHARE_MATCHED = 0.15


@dataclass(frozen=True)
class LeftOutText:
    line: int  # where it begins
    text: str
    reason: str


@dataclass(frozen=True)
class SplitReport:
    dataset: Path
    language: str
    recogniser: str
    model_made: bool  # the transcripts are the recogniser's, and nobody has checked them
    seconds: float  # of the recordings
    clips: list[SplitClip] = field(default_factory=list)  # each with `id`, `text`, `recording`, `start` and `end`
    doubtful: list[Finding] = field(default_factory=list)  # of the clips; one may appear several times
    left_out_text: list[LeftOutText] = field(default_factory=list)
    left_out_audio: list[LeftOutSound] = field(default_factory=list)  # as a clip, but with `heard` and `reason`
    notes: list[str] = field(default_factory=list)
    stopped: bool = False  # then the dataset is as it was, and what was heard is cached


def as_json(report: SplitReport) -> dict[str, Any]:
    return json.loads(json.dumps(asdict(report), default=str))


def _paths(recordings: StrPath | Sequence[StrPath]) -> list[Path]:
    paths = [Path(recordings)] if isinstance(recordings, str | os.PathLike) else list(map(Path, recordings))
    if not paths:
        raise InputError("No recording is given. Give one or more audio or video files.")
    seen = set()
    for path in paths:
        with open_recording(path):  # the last is refused before hours are spent on the first
            if path.resolve() in seen:
                raise InputError(f"{path}: is given twice. Give each recording once.")
            seen.add(path.resolve())
    return paths


def _named(paths: Sequence[Path]) -> str:
    return f"{paths[0]} and {len(paths) - 1} more" if len(paths) > 1 else str(paths[0])


def _warn_early(
    text: Path, matcher: Matcher, listener: Listener, samples: list[tuple[Window, Samples]], code: str
) -> None:
    heard = [[heard_in([phrase], code) for phrase in phrases] for phrases in hear_windows(listener, samples, code)]
    if not any(match for passages in heard for match in matcher.match(passages)):
        log.warning("%s has none of the speech that was sampled. If it is the wrong text, stop with Ctrl-C.", text)


def _plans(
    surveys: Sequence[Survey], heard: Sequence[list[Phrase]], script: Script | None, matcher: Matcher | None, code: str
) -> Iterator[Plan]:
    cursor = 0
    for each, phrases in zip(surveys, heard, strict=True):
        passages = [heard_in([phrase], code) for phrase in phrases]
        matches: Sequence[Match | None] = matcher.match(passages, cursor) if matcher else [None] * len(phrases)
        cursor = next((match.end for match in reversed(matches) if match), cursor)
        yield Plan(phrases, passages, script.passage if script else None, matches, each.seconds)


def _add_clips(report: SplitReport, surveys: Sequence[Survey], plans: Sequence[Plan]) -> None:
    for number, (each, plan) in enumerate(zip(surveys, plans, strict=True)):
        for place, cut in enumerate(plan.cuts):
            name = clip_id(number, place, len(surveys))
            report.clips.append(
                SplitClip(name, plan.transcript(cut), each.path, round(cut.start, 3), round(cut.end, 3))
            )
            report.doubtful.extend(Finding(name, reason) for reason in plan.doubts(cut, report.language))
            if any(cut.start <= seconds <= cut.end for seconds in each.damaged):
                report.doubtful.append(Finding(name, "the recording is damaged here"))
        report.left_out_audio.extend(plan.left_out(each.path))
        report.notes.extend(each.notes)
        if not plan.cuts:
            report.notes.append(f"{each.path} {'gives no clips' if each.windows else 'is silent'}.")


def _left_out_text(script: Script, plans: Sequence[Plan]) -> Iterator[LeftOutText]:
    reasons = ["it was not heard"] * len(script.passage.words)
    for match in (match for plan in plans for match in plan.matches if match):
        reasons[match.start : match.end] = ["its speech makes no clip"] * (match.end - match.start)
    for words in (plan.words(cut) for plan in plans for cut in plan.cuts):
        reasons[words.start : words.stop] = [""] * len(words)
    for reason, run in groupby(range(len(reasons)), reasons.__getitem__):
        if reason:
            places = list(run)
            yield LeftOutText(
                script.line_of(places[0]), script.passage.part(places[0], places[-1] + 1).written(), reason
            )


def _require_clips(report: SplitReport, paths: Sequence[Path], text: Path | None, share_of_text: float) -> None:
    def lost(reason: str) -> list[LeftOutSound]:
        return [sound for sound in report.left_out_audio if sound.reason == reason]

    def seconds(spans: Sequence[SplitClip | LeftOutSound]) -> float:
        return sum(span.end - span.start for span in spans)

    kept, unmatched = seconds(report.clips), lost(NOT_IN_TEXT)
    if report.clips and (not text or max(kept / (kept + seconds(unmatched)), share_of_text) >= _LEAST_SHARE_MATCHED):
        return
    cause = max((NO_WORDS, NO_PAUSE, NOT_IN_TEXT), key=lambda reason: seconds(lost(reason)))
    if unmatched and (report.clips or cause == NOT_IN_TEXT):
        longest = max(unmatched, key=lambda sound: len(sound.heard))
        raise InputError(
            f"{text}: does not match {_named(paths)}. At {clock(longest.start)} the speech is"
            f" {excerpt(longest.heard, 80)}, heard as the language '{report.language}'. Give the text that was read,"
            " correct --language, or leave out --text to have the speech transcribed."
        )
    if cause == NO_PAUSE:
        raise InputError(
            f"{_named(paths)}: has no pauses to cut in, as when music or loud noise lies under the words. Give a"
            " recording of the voice alone."
        )
    if all(sound.reason == NO_WORDS for sound in report.left_out_audio):
        raise InputError(f"{_named(paths)}: no speech was heard, only music or noise. Give a recording of a voice.")
    raise InputError(f"{_named(paths)}: has too little speech for a clip. Give a longer recording.")


def _write(folder: DatasetFolder, report: SplitReport) -> None:
    done = 0
    with folder.staging():
        for path, group in groupby(report.clips, lambda clip: clip.recording):
            clips = list(group)
            with open_recording(path) as media:
                spans = [(clip.start, clip.end) for clip in clips]
                for clip, samples in zip(clips, excerpts(mono(media), media.rate, spans), strict=True):
                    if not len(samples):
                        raise InputError(f"{path}: has changed since it was heard. Run the command again.")
                    folder.add_clip(clip.id, samples, media.rate)
                    done += 1
                    events.progress(f"writing clip {done}/{len(report.clips)}", done / len(report.clips))
        folder.publish(((clip.id, clip.text) for clip in report.clips), as_json(report))


def split(
    recordings: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    text: StrPath | None = None,
    language: str | None = None,
    recogniser: str | None = None,
    progress: bool = True,
    on_event: events.Listener | None = None,
    stop: threading.Event | None = None,
) -> SplitReport:
    """Cut `recordings` in their pauses into the dataset `out`.

    The transcripts are from the file `text`, or else from Whisper. Without a `language`, Whisper finds it.
    """
    with job(progress, on_event, stop):
        return _split(_paths(recordings), Path(out), None if text is None else Path(text), language, recogniser)
    return SplitReport(Path(out), language or "", recogniser or "", text is None, 0.0, stopped=True)


def _split(
    paths: list[Path], out: Path, text_path: Path | None, language: str | None, recogniser: str | None
) -> SplitReport:
    written = read_script(text_path) if text_path else ""
    folder, listener = DatasetFolder(out, paths, text_path), Listener(recogniser or MULTILINGUAL_RECOGNISER)
    folder.check()
    surveys = [survey(path) for path in paths]
    if not any(each.windows for each in surveys):
        raise InputError(
            f"{_named(paths)}: is silent, or its channels cancel each other out. Check that it plays, and that the"
            " microphone was on."
        )

    samples = sample(surveys)
    code = base_code(language) if language else listener.language([excerpt for _, excerpt in samples])
    if not language:
        log.info("The language is heard as '%s'. Give --language if that is wrong.", printable(code))
    script = Script(written, code) if text_path else None
    matcher = Matcher(script.passage) if script else None
    if text_path and matcher and sum(len(each.windows) for each in surveys) > 2 * len(samples):
        _warn_early(text_path, matcher, listener, samples, code)
    heard = list(listen(surveys, listener, code))

    plans = list(_plans(surveys, heard, script, matcher, code))
    report = SplitReport(out, code, listener.name, not script, sum(each.seconds for each in surveys))
    _add_clips(report, surveys, plans)
    kept_words = sum(len(plan.words(cut)) for plan in plans for cut in plan.cuts)
    _require_clips(report, paths, text_path, kept_words / len(script.passage.words) if script else 0.0)
    report.left_out_text.extend(_left_out_text(script, plans) if script else ())
    _write(folder, report)
    return report
