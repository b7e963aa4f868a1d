"""The rows of a lexicon's file, as people type it or a spreadsheet saves it, and the notations that it may not use."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from stretto.display import excerpt
from stretto.errors import InputError
from stretto.text.ipa import IPA_LETTER
from stretto.text.rules import table

SEPARATOR = re.compile("[=\t|]")
FORMS = "'WORD = respelling' or 'WORD = /IPA/'"
_WORD_HEADING = re.compile(
    r"(?i)(words?|graphemes?|terms?|names?|text|written|spelling|original|from|wort|wörter|begriff|woord|mots?|palabras?"
    r"|parol[ae]|palavras?|ord|słowo|slovo|sana|слово)( .*)?"
)
_SAYING_HEADING = re.compile(
    r"(?i)(pronun|pronon|say|said|respell|phon|ipa\b|spoken|sounds? like|read as|reading|replace|alias|to$|how"
    r"|aussprache|uitspraak|uttal|udtale|wymowa|výslovnost|ääntämi|произнош|вимова).*"
)
_ARPABET = table(
    "AA=ɑː, AE=æ, AH=ʌ, AO=ɔː, AW=aʊ, AY=aɪ, EH=ɛ, ER=ɜː, EY=eɪ, IH=ɪ, IY=iː, OW=oʊ, OY=ɔɪ, UH=ʊ, UW=uː, B=b, CH=tʃ,"
    "D=d, DH=ð, F=f, G=ɡ, HH=h, JH=dʒ, K=k, L=l, M=m, N=n, NG=ŋ, P=p, R=ɹ, S=s, SH=ʃ, T=t, TH=θ, V=v, W=w, Y=j, Z=z,"
    "ZH=ʒ"
)
_WEAK_VOWELS = {"AH0": "ə", "ER0": "ɚ", "IY0": "i"}
_ESPEAK = re.compile(
    r"\[\[[ -~]+\]\]|/[ -~]*[@A-Z0-9#][ -~]*/|(?!/)(?=\S*')\S*(?:[a-z]@|'@|[aeiouAO3]:|'[aeo][IU]|'[IEUV][a-z])\S*"
)
_TITLE_ROWS = 5


def _from_arpabet(saying: str) -> str:
    """Its IPA, or "" if it is not ARPAbet. Letters alone, as in "S Q L", are a respelling."""
    phones = [re.fullmatch("([A-Z]{1,2})([012]?)", phone) for phone in saying.strip("/{}[] ").upper().split()]
    known = [phone for phone in phones if phone and phone[1] in _ARPABET]
    has_vowel = any(phone[1][0] in "AEIOU" and (phone[2] or phone[0] in saying) for phone in known)
    if len(known) < max(len(phones), 2) or not has_vowel:
        return ""
    stresses = {"1": "ˈ", "2": "ˌ"}
    return "".join(_WEAK_VOWELS.get(phone[0]) or stresses.get(phone[2], "") + _ARPABET[phone[1]] for phone in known)


def other_notation(word: str, saying: str) -> str:
    """The cause and the right form, if the saying is in a notation that would be read as letters."""
    if ipa := _from_arpabet(saying):
        return f"{excerpt(saying)} is ARPAbet. Write it in IPA, as {excerpt(f'{word} = /{ipa}/', 80)}"
    if _ESPEAK.fullmatch(saying):
        return (
            f"{excerpt(saying)} is in espeak-ng's notation or X-SAMPA. Write it as 'WORD = /IPA/': espeak-ng -q --ipa"
            " prints the IPA of phonemes between [[ and ]]"
        )
    if re.fullmatch(rf"\[.*{IPA_LETTER}.*\]|[^/]*[ɪʊʌɑɒɹʃʒɜɚ][^/]*", saying):
        return f"{excerpt(saying)} is IPA, so put it between two slashes"
    return ""


def _cells(lines: list[str]) -> list[list[str]]:
    filled = [line for line in lines if line.strip() and not line.lstrip().startswith("#")]
    counts = {mark: sum(mark in line for line in filled) for mark in ";,"}
    delimiter = max(counts, key=lambda mark: counts[mark])
    if sum(bool(SEPARATOR.search(line)) for line in filled) >= counts[delimiter]:
        return [SEPARATOR.split(line) for line in lines]
    return [next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []) for line in lines]


def rows_of(path: Path, text: str) -> Iterator[tuple[int, str]]:
    """Each entry's line number, and its cells with "=" between them."""
    if re.match(r"\s*<(\?xml|lexicon|!DOCTYPE)", text):
        raise InputError(
            f"{path}: is XML, such as a W3C PLS file. Write each lexeme on a line of its own: its grapheme and alias as"
            " 'WORD = respelling', or its grapheme and phoneme as 'WORD = /IPA/'."
        )
    lines = [
        "" if re.fullmatch(r"sep=.\s*|\s*(#(?!\s*[=|]|[,;\t]\S)|;;;).*", line) else line for line in text.split("\n")
    ]
    rows = [
        (number, [cell.strip() for cell in cells])
        for number, cells in enumerate(_cells(lines), 1)
        if any(cell.strip('" \r') for cell in cells)
    ]
    columns, first = None, 0
    for place, (_, cells) in enumerate(rows[:_TITLE_ROWS]):
        word, saying = (
            next((at for at, cell in enumerate(cells) if heading.fullmatch(cell.strip('"'))), None)
            for heading in (_WORD_HEADING, _SAYING_HEADING)
        )
        is_first = all(sum(map(bool, above)) < 2 for _, above in rows[:place])
        if word is not None and saying is not None and word != saying and (is_first or "=" not in "".join(lines)):
            columns, first = (word, saying), place + 1
            break
    else:  # a spreadsheet pads a title with empty cells
        while (
            first < len(rows) - 1
            and sum(map(bool, rows[first][1])) == 1
            and re.search(r"[,;\t]\s*$", lines[rows[first][0] - 1])
        ):
            first += 1
    for number, cells in rows[first:]:
        if len(cells) == 1 and (fault := other_notation(*[*cells[0].split(None, 1), ""][:2])):
            raise InputError(f"{path}, line {number}: is not a lexicon's entry. {fault}.")
        if columns is None or cells != rows[first - 1][1]:
            yield number, " = ".join(cells if columns is None else [cells[at] for at in columns if at < len(cells)])
