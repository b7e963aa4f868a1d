"""The line forms of well-known corpora, rewritten as a name and a transcript with a tab between them."""

import re
from collections.abc import Callable

from stretto.data.readers.delimited import subsample

_HAN = "\u3400-\u9fff"
_FORMS = [
    re.compile(pattern)
    for pattern in (
        # JSUT, JVS, ITA and KsponSpeech
        r'(?P<name>(?:[A-Za-z]:\\)?[^\s|,;:：="]++) *(?:::|[:：=]) *(?P<text>[^|\t]*)',
        r'"(?P<name>[^"]++)" +"(?P<text>.*)"',  # the Arabic Speech Corpus
        r"(?:<s> )?(?P<text>[^|\t]*?)(?: </s>)? \((?P<name>[^\s()]++)\)",  # CMU Sphinx, and NIST's .trn
        rf"(?P<name>\S++)\t(?P<text>[^\t]*[{_HAN}](?:#[1-4]| [a-z]+[1-5]\b)[^\t]*)",  # Baker and AISHELL-3
    )
]
_BAKER_PINYIN = re.compile(r"\t[A-Za-z\d /.]+")
_MANDARIN_MARKS = re.compile(rf"(?<=[{_HAN}])(?: [a-z]+[1-5]\b ?)|(?<=[{_HAN}”）])#[1-4]")
# ITA and ROHAN follow a sentence with a comma and its reading in katakana.
_READING = re.compile(r"[^,]+,([\u30a0-\u30ff、。？！?!「」…―]+)")


def _plain(text: str) -> str:
    reading = _READING.fullmatch(text)
    return reading[1] if reading and re.search(f"[{_HAN}\u3041-\u309f]", text) else _MANDARIN_MARKS.sub("", text)


def in_common_form(lines: list[str], names_audio: Callable[[str], bool]) -> list[str]:
    """The lines keep their numbers. They are left alone unless most of those that name clips have one of the forms."""
    entries = ["" if _BAKER_PINYIN.fullmatch(line) else line.strip() for line in lines]
    sample = subsample([line for line in entries if line])
    for form in _FORMS:
        names = [found["name"] for found in map(form.fullmatch, sample) if found]
        if 2 * len(names) > len(sample) and any(map(names_audio, names)):
            matches = zip(entries, map(form.fullmatch, entries), strict=True)
            return [f"{found['name']}\t{_plain(found['text'])}" if found else line for line, found in matches]
    return lines
