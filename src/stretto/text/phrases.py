"""A sentence that is longer than a model has seen, as phrases. It is cut once its numbers have become words."""

from functools import cache
from itertools import pairwise

import regex
from rapidfuzz.distance import Levenshtein

from stretto.text.grammar import grammar_of

MAX_CHARACTERS = 180
_LEAST_CHARACTERS = 35
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# A word with its marks and its space, or a character of a script that has no spaces.
_TOKEN = regex.compile(rf"(?:[{_UNSPACED}]\p{{M}}*|[^ {_UNSPACED}]{{1,60}})\p{{P}}{{0,9}} ?| ")
_STRONG_MARK = regex.compile(r"(?:[\p{Sentence_Terminal};:；：؛፤·]|^-)[\p{Pe}\p{Pf}\"]* ?$")
_WEAK_MARK = regex.compile(r"[,，、،፣՝)][\p{Pe}\p{Pf}\"]* ?$")
# What a place is worth, in characters of distance from an even cut.
_STRONG, _WEAK, _CLAUSE, _PHRASE, _INSIDE_A_NUMBER = 160, 120, 70, 40, -200


@cache
def _starters(language: str) -> dict[str, int]:
    grammar = grammar_of(language or "en")
    return dict.fromkeys(grammar.small.split(), _PHRASE) | dict.fromkeys(grammar.joints.split(), _CLAUSE)


def _worth(before: str, after: str, language: str) -> int:
    if _STRONG_MARK.search(before):
        return _STRONG
    if _WEAK_MARK.search(before) or after.startswith("("):
        return _WEAK
    starters = _starters(language)
    return -_PHRASE if before.strip().lower() in starters else starters.get(after.strip().lower(), 0)


def cut_into_phrases(written: str, words: str, language: str) -> list[tuple[str, str]]:
    """Pieces of about one length, each as it was written and in words."""
    if len(words) <= MAX_CHARACTERS:
        return [(written, words)]
    tokens, sources = _TOKEN.findall(words), _TOKEN.findall(written)
    origins, changed, starts = [], [], [0]
    for edit in Levenshtein.opcodes([each.lower() for each in sources], [each.lower() for each in tokens]):
        for offset in range(edit.dest_end - edit.dest_start):
            origins.append(min(edit.src_start + offset, edit.src_end))
            changed.append(edit.tag != "equal")
    for token in tokens:
        starts.append(starts[-1] + len(token))

    def score(place: int, start: int, even: float) -> float:
        worth = _worth(tokens[place - 1], tokens[place], language)
        # A number's words stay together, and with the noun that they count.
        if worth < _WEAK and (changed[place - 1] or changed[place] or tokens[place - 1].strip().isdigit()):
            worth = _INSIDE_A_NUMBER if changed[place - 1] or not changed[place] else min(worth, 0)
        stranded = min(starts[place] - start, len(words) - starts[place]) < _LEAST_CHARACTERS
        return worth - abs(starts[place] - start - even) + _INSIDE_A_NUMBER * stranded

    cuts = [0]
    while (left := len(words) - (start := starts[cuts[-1]])) > MAX_CHARACTERS:
        even = left / -(-left // MAX_CHARACTERS)
        places = range(cuts[-1] + 1, min(cuts[-1] + MAX_CHARACTERS + 1, len(tokens)))
        within = [place for place in places if starts[place] - start <= MAX_CHARACTERS]
        cuts.append(max(within, key=lambda place: score(place, start, even)))
    origins = [0, *origins[1:], len(sources)]
    return [
        ("".join(sources[origins[first] : origins[last]]).strip(), "".join(tokens[first:last]).strip())
        for first, last in pairwise([*cuts, len(tokens)])
    ]
