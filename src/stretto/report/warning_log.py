"""The warnings that a run has given, kept in `warnings.jsonl` so that its report outlives the terminal."""

from typing import NamedTuple

from stretto.events import Event, Note
from stretto.runs.json_lines import JsonLines

_MAX_SHOWN = 40
_MAX_CHARACTERS = 1000


class Entry(NamedTuple):
    step: int
    text: str
    public: str = ""  # what of it may be shared, as it names no file, clip or person


class WarningCollector:
    """A listener that holds the warnings since they were last taken."""

    def __init__(self) -> None:
        self._texts: list[str] = []

    def __call__(self, event: Event) -> None:
        if isinstance(event, Note) and event.warning:
            self._texts.append(event.text)

    def take(self) -> list[str]:
        texts, self._texts = self._texts, []
        return texts


class WarningLog:
    def __init__(self, records: JsonLines, collector: WarningCollector, steps_done: int) -> None:
        self._records, self._collector = records, collector
        self.public: dict[str, str] = {}  # by text, for the warnings that the report itself gives
        self._entries: dict[str, Entry] = {}  # by text, since a resume repeats what is said at the start
        self.left_out = 0
        records.rewind(steps_done)

    def write(self, step: int) -> None:
        for text in self._collector.take():
            self._records.append({"step": step, "text": text, "public": self.public.get(text, "")})

    def entries(self) -> list[Entry]:
        """The first and the latest."""
        for record in self._records.unread():
            text = str(record.get("text"))
            text = text if len(text) <= _MAX_CHARACTERS else f"{text[:_MAX_CHARACTERS]}…"
            self._entries.setdefault(text, Entry(record["step"], text, str(record.get("public", ""))))
            if len(self._entries) > _MAX_SHOWN:
                del self._entries[list(self._entries)[_MAX_SHOWN // 2]]
                self.left_out += 1
        return list(self._entries.values())
