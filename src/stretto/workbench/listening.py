"""A trained voice: its speech, its lexicon and its files for download."""

import io
import shutil
import tempfile
import threading
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import stretto
from stretto.errors import InputError
from stretto.events import Event, Note, StoppedError, privately
from stretto.files import read_text, replacing
from stretto.text.lexicon import parse_entry, read_lexicon
from stretto.workbench.folder import ConflictError, VoiceFolder
from stretto.workbench.training import saved_run, saved_runs

MAX_CHARACTERS = 2000
_ONE_AT_A_TIME = threading.Lock()


def _is_an_entry(line: str) -> bool:
    return bool(line.strip()) and not line.lstrip().startswith("#")


def _lines(voice: VoiceFolder) -> list[str]:
    return read_text(voice.lexicon).splitlines() if voice.lexicon.exists() else []


def lexicon(voice: VoiceFolder) -> list[str]:
    return read_lexicon(voice.lexicon) if any(map(_is_an_entry, _lines(voice))) else []


def respell(voice: VoiceFolder, word: str, saying: str, was: str) -> None:
    """An empty `saying` removes the word. `was` is what the person saw for it. The file's other lines stay."""
    try:
        entry = parse_entry(f"{word} = {saying or 'nothing'}")
    except ValueError as error:
        raise InputError(f"{error}.") from None

    def is_another(line: str) -> bool:
        with suppress(ValueError):
            return parse_entry(line).word != entry.word
        return True

    with voice.locked():
        now = next((each.saying for each in map(parse_entry, lexicon(voice)) if each.word == entry.word), "")
        if now not in (was, entry.saying if saying else ""):
            raise ConflictError(
                f"Not saved, because “{entry.word}” was changed elsewhere. See the list, and try again."
            )
        lines = [*filter(is_another, _lines(voice)), *([str(entry)] if saying else [])]
        with replacing(voice.lexicon) as partial:
            partial.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
            if saying and str(entry) not in read_lexicon(partial):
                raise InputError(f"A lexicon cannot hold “{entry}”. Spell the word without its first sign.")


@lru_cache(maxsize=2)
def _loaded(run: Path, step: int, entries: tuple[str, ...]) -> "stretto.Voice":
    """`step` is only part of the key."""
    return stretto.Voice.load(run, settings={"text.lexicon": list(entries)})


def speak(voice: VoiceFolder, run: int, text: str, speed: float, pitch: float) -> tuple[bytes, list[str]]:
    """A WAV file, and any warnings."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"The limit here is {MAX_CHARACTERS:,} characters. For more, use 'stretto speak --file'.")
    heard: list[Event] = []
    with _ONE_AT_A_TIME, privately(heard.append):
        loaded = _loaded(saved_run(voice, run), saved_runs(voice)[run], tuple(lexicon(voice)))
        loaded.speak(text, speed=speed, pitch=pitch or None).save(wav := io.BytesIO())
    return wav.getvalue(), [event.text for event in heard if isinstance(event, Note) and event.warning]


def download_path(voice: VoiceFolder, piper: bool) -> Path:
    return voice.export / (f"{voice.name}-piper.zip" if piper else f"{voice.name}.safetensors")


def export(voice: VoiceFolder, run: int, piper: bool, speed: float, pitch: float) -> None:
    """Piper has no lexicon, as the page says."""
    source, target = saved_run(voice, run), download_path(voice, piper)
    settings: dict[str, object] = {"model.speed": speed, "model.pitch": pitch}
    if not piper:
        if stretto.export(source, target, settings=settings | {"text.lexicon": lexicon(voice)}, progress=False).stopped:
            raise StoppedError
        return
    with tempfile.TemporaryDirectory(dir=voice.private) as scratch, replacing(target) as partial:
        graph = Path(scratch, "piper", f"{voice.name}.onnx")
        if stretto.export(source, graph, settings=settings, format="piper", progress=False).stopped:
            raise StoppedError
        Path(shutil.make_archive(str(graph.parent), "zip", graph.parent)).replace(partial)
