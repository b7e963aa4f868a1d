"""The warnings that a run has given, kept in `warnings.jsonl` so that its report outlives the terminal."""

from typing import NamedTuple

from stretto.events import Event, Note
from stretto.runs.json_lines import JsonLines

_MAX_SHOWN = 40
_MAX_CHARACTERS = 1000


class Entry(NamedTuple):
    step: int
    text: str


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
        self._steps: dict[str, int] = {}  # by text, since a resume repeats what is said at the start
        self.left_out = 0
        records.rewind(steps_done)

    def write(self, step: int) -> None:
        for text in self._collector.take():
            self._records.append({"step": step, "text": text})

    def entries(self) -> list[Entry]:
        """The first and the latest."""
        for record in self._records.unread():
            text = str(record.get("text"))
            self._steps.setdefault(
                text if len(text) <= _MAX_CHARACTERS else f"{text[:_MAX_CHARACTERS]}…", record["step"]
            )
            if len(self._steps) > _MAX_SHOWN:
                del self._steps[list(self._steps)[_MAX_SHOWN // 2]]
                self.left_out += 1
        return [Entry(step, text) for text, step in self._steps.items()]
