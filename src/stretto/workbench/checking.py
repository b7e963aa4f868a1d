"""What `prepare` says of a voice's clips. It is kept, so that a large dataset opens without being checked again."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any

import stretto
from stretto.audio.quality import SPEECH, measure
from stretto.data.advice import MINUTES_WANTED, judge
from stretto.data.readers.corpus import read_corpus
from stretto.data.settings import DataSettings
from stretto.errors import InputError
from stretto.events import StoppedError
from stretto.workbench.clips import AUDIO, Clips, Listing, keyed
from stretto.workbench.folder import VoiceFolder
from stretto.workbench.prompts import sounds

PAGE_CLIPS = 20
_MEASURED_AT_ONCE = 50  # new clips; more wait for the check
_LATEST_TAKES = 3


def revision(voice: VoiceFolder, listing: Listing) -> str:
    """Changes with whatever a check depends on."""
    return f"{listing.revision} {voice.language} {voice.one_speaker}"


def prepared(clips: Clips) -> "stretto.DatasetReport":
    voice, listing = clips.voice, clips.listing()
    checked = revision(voice, listing)
    keys = {clip.id: key for key, clip in keyed(voice, read_corpus(voice.path, DataSettings())).items()}
    report = stretto.prepare(voice.path, progress=False, **voice.options())
    if report.stopped:
        raise StoppedError
    findings = defaultdict(list)
    for skipped, found in ((True, report.skipped), (False, report.doubtful)):
        for each in found:
            if each.id in keys:
                findings[keys[each.id]].append({"kind": each.kind, "reason": each.reason, "skipped": skipped})
    seconds = {keys[each.id]: round(each.seconds, 2) for each in report.utterances if each.id in keys}
    record = {
        "revision": checked,
        "seconds": dict.fromkeys(listing.used, 0.0) | seconds,
        "findings": findings,
        "advice": list(zip(report.advice_kinds, report.advice, strict=True)),
        "sounds": sounds(each.symbols for each in report.utterances),
    }
    voice.write("check", record)
    return report


def check(voice: VoiceFolder, of: str) -> None:
    """The job keeps `of`, the revision, so that a check that failed is not repeated on the same clips."""
    prepared(Clips(voice))


@lru_cache(maxsize=4 * _MEASURED_AT_ONCE)
def _measured(clips: Clips, key: str) -> float:
    with suppress(InputError, OSError):  # the check gives the reason
        return len(clips.recording(key).samples) / AUDIO.sample_rate
    return 0.0


@lru_cache(maxsize=4)
def _room(clips: Clips, keys: tuple[str, ...]) -> dict[str, str]:
    """Advice on how these were recorded, by its kind. It is `prepare`'s, without the wait for a job."""
    try:
        measures = [measure(each.source_samples, each.source_rate) for each in map(clips.recording, keys)]
    except (InputError, OSError) as error:
        return {"audio": str(error)}
    if not any((each["sound"] == SPEECH).any() for each in measures):
        return {"no_speech": "The last takes hold only noise or a tone. Check that the right microphone is chosen."}
    return {each.kind: each.reason for each in judge(measures)}


class Review:
    """The clips as they are now, with what the last check found."""

    def __init__(self, clips: Clips) -> None:
        self._clips, self._listing, self._check = clips, clips.listing(), clips.voice.read("check")
        self._seconds: dict[str, float] = self._check.get("seconds", {})
        self._findings = defaultdict[str, list[dict[str, Any]]](list, self._check.get("findings", {}))
        for key, text, reason in clips.voice.read("heard").get("doubts", []):
            if self._listing.used.get(key) == text:  # until somebody corrects it
                self._findings[key].append({"kind": "words", "reason": reason, "skipped": False})

    def _is_doubtful(self, key: str) -> bool:
        entry = self._listing.entries[key]
        return not entry.text or (entry.used and bool(self._findings.get(key)))

    def summary(self) -> dict[str, Any]:
        listing = self._listing
        new = [key for key in listing.used if key not in self._seconds]
        seconds = sum(self._seconds.get(key, 0.0) for key in listing.used)
        latest = tuple(listing.used)[-_LATEST_TAKES:]  # so that it follows a change of level or of room
        measured = len(new) <= _MEASURED_AT_ONCE
        return {
            "revision": (now := revision(self._clips.voice, listing)),
            "checked": now == self._check.get("revision"),
            "used": len(listing.used),
            "left_out": len(listing.left_out),
            "doubtful": sum(map(self._is_doubtful, listing.entries)),
            "unread": listing.unread[:PAGE_CLIPS],
            "unread_count": len(listing.unread),
            "seconds": seconds + sum(_measured(self._clips, key) for key in new) if measured else None,
            "minutes_wanted": MINUTES_WANTED,
            "advice": self._check.get("advice", []) if listing.used else [],
            "room": _room(self._clips, latest) if len(latest) == _LATEST_TAKES else None,
        }

    def rows(self, keys: list[str]) -> list[dict[str, Any]]:
        return [
            {"key": key, "name": PurePosixPath(key).name, **asdict(entry), "findings": self._findings.get(key, [])}
            for key in keys
            if (entry := self._listing.entries.get(key))
        ]

    def page(self, show: str, search: str, start: int) -> dict[str, Any]:
        """Doubtful clips come first. `show` is all, doubtful or left_out."""
        entries, search = self._listing.entries, search.casefold()
        keys = [key for key, entry in entries.items() if search in f"{key} {entry.text}".casefold()]
        if show != "all":
            keys = [key for key in keys if (self._is_doubtful(key) if show == "doubtful" else not entries[key].used)]
        keys.sort(key=lambda key: (not self._is_doubtful(key), key))
        start = min(start, max(len(keys) - 1, 0) // PAGE_CLIPS * PAGE_CLIPS)
        rows = self.rows(keys[start : start + PAGE_CLIPS])
        return {"total": len(keys), "start": start, "size": PAGE_CLIPS, "clips": rows}
