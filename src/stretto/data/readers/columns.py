"""Which column of a table names the audio, which holds the transcript, and which the speaker."""

import re
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path

from rapidfuzz.distance import Indel

from stretto.data.readers import headers
from stretto.data.readers.delimited import subsample
from stretto.data.readers.locate import split_name, without_suffix
from stretto.data.readers.table import Table
from stretto.display import excerpt, printable
from stretto.errors import InputError

_SENTENCE_END = re.compile(r"[.!?。！？؟।…][\"'”’»)」]*$")
# One word with a digit, an underscore or a slash in it: an id, a path, a date.
_CODE = re.compile(r"(?=.*[\d_/\\])[!-~]+(?<![.!?])")
_COMPARED_CHARACTERS = 400
_ROWS_FOR_A_TREND = 8
_NO_LABEL = re.compile(r"\d*[.,:]\d+|(\S+\s+){5}.*")  # a fraction, a time or a sentence


def _most(values: Sequence[str], test: Callable[[str], object]) -> bool:
    return 2 * sum(bool(test(value)) for value in values) > len(values)


def _has_letters(values: Sequence[str]) -> bool:
    return _most(values, lambda value: any(map(str.isalpha, value)))


def _are_sentences(values: Sequence[str]) -> bool:
    return _most(values, lambda value: len(value.split()) > 3 or _SENTENCE_END.search(value))


def _repeat(values: Sequence[str]) -> bool:
    return len(set(values)) <= (0.5 if all(map(str.isdigit, values)) else 0.75) * len(values)


def _measure(values: Sequence[str], texts: Sequence[str]) -> bool:
    """Whether the numbers are the transcripts' lengths, or go with them as durations do."""
    pairs = [(int(value), text) for value, text in zip(values, texts, strict=True) if value.isdecimal() and text]
    if 2 * len(pairs) <= len(values) or any(len(value) > 12 for value in values):
        return False
    for count in (len, lambda text: len(text.encode(errors="ignore")), lambda text: len(text.split())):
        if len({count(text) for _, text in pairs}) > 1 and sum(n == count(text) for n, text in pairs) >= 0.8 * len(
            pairs
        ):
            return True
    numbers, lengths = [number for number, _ in pairs], [len(text) for _, text in pairs]
    if len(pairs) < _ROWS_FOR_A_TREND or len(set(numbers)) < 3 or len(set(lengths)) < 3:
        return False
    ratios = [number / length for number, length in zip(numbers, lengths, strict=True)]
    usual = statistics.median(ratios)
    in_step = sum(abs(ratio - usual) <= 0.35 * usual for ratio in ratios) >= 0.8 * len(ratios)
    return in_step and statistics.correlation(numbers, lengths) >= 0.75


class Columns:
    """Goes by the header where it has known names, and otherwise by the content. It asks rather than guess."""

    def __init__(self, path: Path, table: Table) -> None:
        self._path, self._header = path, table.header
        self._rows = [row.cells for row in table.rows if not row.fault]
        if not self._rows:
            raise InputError(f"{path}: no row can be read: {table.rows[0].fault}. Mend the rows, or the header.")
        self._values = [[cell for cell in column if cell] for column in zip(*self._rows, strict=True)]
        self._filled = [column for column, values in enumerate(self._values) if values]

    def label(self, column: int) -> str:
        name = self._header[column] if self._header else ""
        return f"column {column + 1}" + (f" ({printable(name[:40])})" if name else "")

    def _examples(self, columns: Sequence[int]) -> str:
        return "".join(f"\n  {self.label(column)}: {excerpt(self._values[column][0])}" for column in columns)

    def _named(self, test: Callable[[str], bool], columns: Sequence[int]) -> list[int]:
        return [column for column in columns if self._header and test(self._header[column])]

    def _chosen(self, setting: str, choice: int | str, columns: Sequence[int]) -> int:
        named = self._named(lambda name: name.casefold() == str(choice).casefold(), columns)
        if isinstance(choice, int) and choice - 1 in columns:
            return choice - 1
        if not named:
            raise InputError(
                f"{self._path}: {setting} = {choice!r} is not a column that can be used. Choose one of these:"
                + self._examples(columns)
            )
        return named[0]

    def _ask(self, role: str, setting: str, columns: Sequence[int]) -> InputError:
        return InputError(
            f"{self._path}: several columns could be the {role}. Choose with --set {setting}=N:"
            + self._examples(sorted(columns))
        )

    def audio(self, choice: int | str, find: Callable[[str], list[Path]]) -> int | None:
        """None if no column names an audio file."""
        if choice:
            return self._chosen("data.audio_column", choice, self._filled)
        files = {column: [tuple(find(row[column])) for row in subsample(self._rows)] for column in self._filled}
        # Distinct files, because a speaker called 1 also names 1.wav.
        counts = {column: len(set(found) - {()}) for column, found in files.items()}
        if not any(counts.values()):
            return None
        likely = [column for column, count in counts.items() if 2 * count > max(counts.values())]
        suffixed = [c for c in likely if _most(subsample(self._values[c]), lambda name: without_suffix(name) != name)]
        likely = self._named(headers.names_a_file, likely) or suffixed or likely
        likely = self._named(headers.names_an_id, likely) or likely
        best = max(likely, key=lambda column: counts[column])
        if any(a and b and a != b for column in likely for a, b in zip(files[best], files[column], strict=True)):
            raise self._ask("audio file", "data.audio_column", likely)
        return best

    def _alike(self, first: int, second: int) -> bool:
        """Whether two columns spell the same words, as raw and normalised text do."""
        pairs = subsample([(row[first], row[second]) for row in self._rows if row[first] and row[second]])
        alike = 0
        for pair in pairs:
            one, other = (re.sub(r"\W", "", text[:_COMPARED_CHARACTERS].lower()) for text in pair)
            alike += Indel.normalized_similarity(one, other) >= (0.4 if re.search(r"\d", one + other) else 0.8)
        return 2 * alike >= len(pairs)

    def _by_name(self, columns: Sequence[int]) -> list[int]:
        ranks = {c: headers.text_rank(self._header[c]) for c in columns} if self._header else {}
        named = sorted((c for c, rank in ranks.items() if rank is not None), key=lambda c: ranks[c] or 0)
        if not all(self._alike(named[0], column) for column in named[1:]):
            raise self._ask("transcript", "data.text_column", named)
        if not named and self._named(lambda name: headers.text_rank(name) is not None, range(len(self._values))):
            raise InputError(f"{self._path}: no row has a transcript. Fill them in, or set data.text_column.")
        return named

    def _by_content(self, columns: Sequence[int]) -> list[int]:
        samples = {column: subsample(self._values[column]) for column in columns}
        speakers = self._named(headers.names_a_speaker, columns)
        worded = [column for column in columns if _has_letters(samples[column]) and column not in speakers]
        varied = [c for c in worded if len(set(self._values[c])) > 1 and not _most(samples[c], _CODE.fullmatch)]
        prose = [c for c in varied if _are_sentences(samples[c]) or not _repeat(self._values[c])]
        if not prose and worded and (_are_sentences(samples[worded[-1]]) or worded[-1] == len(self._values) - 1):
            prose = varied or worded[-1:]  # single words, or one sentence many times; not 'id|speaker|' alone
        if not prose:
            raise InputError(
                f"{self._path}: no row has a transcript. Write each line as 'id|text', or choose a column with"
                f" --set data.text_column=N.{self._examples(columns)}"
            )
        # LJSpeech gives the raw text and then the normalised one.
        texts = [c for c in reversed(columns) if c == prose[-1] or (c in prose and self._alike(c, prose[-1]))]
        if len(texts) < len(prose):
            raise self._ask("transcript", "data.text_column", prose)
        return texts

    def texts(self, choice: int | str, audio: int) -> list[int]:
        """In order of preference: a row's transcript is the first that is not empty."""
        others = [column for column in self._filled if column != audio]
        if choice and others:
            return [self._chosen("data.text_column", choice, others)]
        return self._by_name(others) or self._by_content(others)

    def _is_label(self, column: int, audio: int, texts: Sequence[int]) -> bool:
        """Whether a column without a known name sorts the clips into groups."""
        values = self._values[column]
        if 2 * len(values) <= len(self._rows) or _most(subsample(values), _NO_LABEL.fullmatch):
            return False
        of_clip = {row[audio]: row[column] for row in self._rows if row[column]}
        labels, pairs = set(of_clip.values()), {(split_name(name)[0], label) for name, label in of_clip.items()}
        if len({folder for folder, _ in pairs}) == len(pairs) == len(labels):  # one for each folder
            return True
        sample = subsample(self._rows)
        transcripts = [next((row[c] for c in texts if row[c]), "") for row in sample]
        return len(labels) <= 0.9 * len(of_clip) and not _measure([row[column] for row in sample], transcripts)

    def speaker(self, wanted: str, audio: int, texts: Sequence[int]) -> int | None:
        rest = [column for column in self._filled if column != audio and column not in texts]
        labels = self._named(headers.names_a_speaker, rest)
        if not labels and not self._named(lambda name: headers.text_rank(name) is not None, texts):
            labels = [column for column in rest if self._is_label(column, audio, texts)]
        with_wanted = [column for column in labels or rest if wanted and wanted in self._values[column]]
        several = [column for column in labels if len(set(self._values[column])) > 1]
        return next(iter(with_wanted or several or labels), None)
