"""The last mark of a sentence in speech, which is all that tells a model how to end it."""

from functools import cache

import regex

from stretto.text.grammar import grammar_of
from stretto.text.ipa import HIDDEN

_UNMARKED_END = regex.compile(rf"(?r)(?<=(\w|{HIDDEN})[\p{{Pe}}\p{{Pf}}\"'“%]*)(?=[\s\p{{S}}\p{{Mn}}]*$)")
_QUESTION = regex.compile(r"(?r) ?[?;](?=[\p{Pe}\p{Pf}\"'“\s\p{S}]*$)")
_STOPS = {
    "。": r"[\p{Han}\p{Hiragana}\p{Katakana}]",
    "।": r"[\p{Devanagari}\p{Bengali}\p{Gurmukhi}]",
    "։": r"\p{Armenian}",
}
# After a comma, these start the English question itself: "When you go, will you call?"
_YES_OR_NO = regex.compile(
    r"(?i), (?:am|is|are|was|were|do|does|did|have|has|had|can|could|will|won|would|shall|should|may|might)(?:n?'t)? "
)


def closed(words: str, mark: str = "") -> str:
    """With a full stop, or `mark`, if it ends in none. A model has hardly heard speech that ends without one."""
    if not (end := _UNMARKED_END.search(words)):
        return words
    mark = mark or next((stop for stop, script in _STOPS.items() if regex.match(script, end[1])), ".")
    return words[: end.start()] + mark + words[end.start() :]


@cache
def _question_word(language: str) -> regex.Pattern[str] | None:
    grammar = grammar_of(language)
    asks, leads = "|".join(grammar.asks.split()), "|".join(grammar.leads.split()) or "(?!)"
    # Elsewhere a comma may also start a clause that asks nothing, as in "Weißt du, wo er ist?"
    start = r"(?:^|[,:] )" if language == "en" else r"(?:^|¿|: )"
    pattern = rf"(?i){start}[^\w¿]*¿?(?:(?:{leads}),?[ ']){{0,2}}(?:{asks})\b(?=\W+\w)[^?¿]*[?;]\W*$"
    return regex.compile(pattern) if asks else None


def falls(words: str, language: str) -> bool:
    """Whether it asks with a question word. Only a question that wants yes or no rises, or one word, as "What?" is."""
    pattern = _question_word(language or "en")
    found = pattern.search(words) if pattern and ("?" in words or (language == "el" and ";" in words)) else None
    return bool(found and not _YES_OR_NO.search(found[0], 1))


def as_statement(words: str) -> str:
    return _QUESTION.sub(".", words, count=1)
