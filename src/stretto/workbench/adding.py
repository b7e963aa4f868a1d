"""Files that were dropped on the page. They stay in dropped/BATCH as they came, and the list names them there."""

import re
from contextlib import suppress
from pathlib import Path

import stretto
from stretto.audio.parts import read_source
from stretto.audio.waveform import UnusableAudioError
from stretto.data.clips import Clip
from stretto.data.readers.corpus import read_corpus
from stretto.data.readers.locate import without_suffix
from stretto.data.settings import DataSettings
from stretto.display import counted, excerpt
from stretto.errors import InputError
from stretto.events import Log, StoppedError, counting
from stretto.workbench.clips import AUDIO, Clips, Entry, decode, keyed, transcript
from stretto.workbench.folder import VoiceFolder

log = Log(__name__)

_CLIP_SECONDS = 30
_TEXTS = (".txt", ".srt", ".vtt", ".md")


def batch_folder(voice: VoiceFolder, batch: str) -> Path:
    if not re.fullmatch(r"[0-9][0-9a-z-]{0,39}", batch):
        raise InputError(f"{excerpt(batch)}: cannot name a batch of files. Use digits, small letters and hyphens.")
    return voice.dropped / batch


def _is_a_clip(clip: Clip) -> bool:
    """Else it is too long or cannot be read, and `split` cuts it or says why not."""
    with suppress(InputError, UnusableAudioError):
        return len(decode(read_source(clip.source), clip.id).samples) <= _CLIP_SECONDS * AUDIO.sample_rate
    return False


def _adopt(clips: Clips, found: dict[str, Clip]) -> int:
    with clips.changing() as entries:
        for key, clip in found.items():
            entries.setdefault(key, Entry(transcript(clip.text)) if clip.text else Entry("", used=False))
    return len(found)


def _split(clips: Clips, recordings: list[Path], text: Path | None, out: Path, one_speaker: bool) -> int:
    voice, language = clips.voice, clips.voice.language or None
    report = stretto.split(recordings, out, text=text, language=language, one_speaker=one_speaker, progress=False)
    if report.stopped:
        raise StoppedError
    if report.model_made:
        log.warning("The transcripts were made by a recogniser, %s. Read them over under Correct.", report.recogniser)
    if report.left_out_audio:
        log.warning("%s gave no clip.", counted(len(report.left_out_audio), "passage"))
    found = keyed(voice, read_corpus(out, DataSettings()))
    keys = {clip.id: key for key, clip in found.items()}
    with voice.locked():
        doubts = [[keys[each.id], transcript(found[keys[each.id]].text), each.reason] for each in report.doubtful]
        others = [doubt for doubt in voice.read("heard").get("doubts", []) if doubt[0] not in found]
        voice.write("heard", {"doubts": others + doubts})
    return _adopt(clips, found)


def add(voice: VoiceFolder, batch: str, one_speaker: bool = False) -> str:
    """Short recordings become clips as they are, and long ones are cut."""
    folder, clips = batch_folder(voice, batch), Clips(voice)
    files = sorted(path for path in folder.glob("[!.]*") if path.is_file())
    if not (recordings := [path for path in files if without_suffix(path.name) != path.name]):
        raise InputError("None of those files is a recording. Drop WAV, FLAC, MP3, M4A or video files.")
    listed = any(path.suffix.lower() not in _TEXTS for path in files if path not in recordings)
    corpus = read_corpus(folder, DataSettings(), needs_text=listed)
    for each in corpus.skipped:
        log.warning("Skipped %s: %s.", each.id, each.reason)
    candidates = {key: clip for key, clip in keyed(voice, corpus).items() if clip.path.parent == folder}
    if unlisted := len(set(recordings) - {clip.path for clip in candidates.values()}):
        log.warning("Passed over %s, for which %s has no usable line.", counted(unlisted, "file"), corpus.metadata.name)
    short = {key: c for key, c in counting("reading", candidates.items(), len(candidates)) if _is_a_clip(c)}
    added = _adopt(clips, short)
    if waiting := sum(not clip.text for clip in short.values()):
        log.warning("%s came with no transcript. Type the words under Correct.", counted(waiting, "clip"))

    taken = {clip.path for clip in short.values()}
    texts = [path for path in files if path.suffix.lower() in _TEXTS and path.stem not in {t.stem for t in taken}]
    groups: dict[Path | None, list[Path]] = {}
    for path in sorted({clip.path for clip in candidates.values()} - taken):
        own = next((text for text in texts if text.stem == path.stem), None)
        shared = texts[0] if len(texts) == 1 and texts[0].stem not in {each.stem for each in recordings} else None
        groups.setdefault(own or shared, []).append(path)
    for number, (text, paths) in enumerate(groups.items(), 1):
        added += _split(clips, paths, text, folder.with_name(f"{batch}_clips{number}"), one_speaker)
    return f"Added {counted(added, 'clip')}."
