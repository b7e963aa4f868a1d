"""Each language's words and word forms that CLDR lacks. `grammar.toml` holds them."""

import tomllib
from dataclasses import dataclass, field
from functools import cache
from importlib import resources
from typing import Any


@dataclass(frozen=True)
class Grammar:
    """Lists of words have spaces between them. A form is one of `forms`, "digits", or a set of Unicode's rules."""

    # Signs.
    point: str = ""
    minus: str = ""  # where Unicode's rules have none
    plus: str = ""
    ampersand: str = ""
    to: str = ""  # in a range
    score: str = ""  # in a pair that does not rise, such as 3-1
    compares: str = ""  # for <, > and ~, with commas between them
    dot: str = ""  # in a version or an address
    fractions: str = ""  # 1/2, 1/3, 2/3, 1/4 and 3/4, with commas between them
    words: dict[str, str] = field(default_factory=dict)  # by a pattern that stands beside numbers
    elisions: dict[str, str] = field(default_factory=dict)  # by a pattern of the words that the rules have made
    # A new form's base, and then its changes, each as "pattern>replacement".
    forms: dict[str, list[str]] = field(default_factory=dict)
    first_ordinals: str = ""  # 1 to 20, and 30, where no library has them
    # Counting.
    small: str = ""  # prepositions and the like, which are no nouns
    counting: str = "numbering"  # the form before a noun
    genders: dict[str, str] = field(default_factory=dict)  # other forms, by a pattern of the last digit and the noun
    genitive_after: str = ""
    ordinals: dict[str, str] = field(default_factory=dict)  # forms, by what follows the digits; NOUN stands for one
    romans: dict[str, str] = field(default_factory=dict)  # forms, by what follows a Roman numeral
    units: dict[str, list[str]] = field(default_factory=dict)  # by symbol: for one, for a few, and for many
    # Money.
    cents: str = ""
    before_cents: str = ""
    of: str = ""  # between "million" and a currency
    # Times and dates.
    clock: tuple[str, str] = ("{h}", "{h} {mm}")  # on the hour, and past it; {mm} has a zero, and {hours} the unit
    hours: dict[str, str] = field(default_factory=dict)  # forms, by the word before
    minute: str = "numbering"
    hour_words: str = "h"  # a pattern of what may follow a time, and is then not said again
    before_clock: str = ""  # a pattern of the words that make 14.30 a time
    clock_word: str = ""  # what those words stand for
    day: str = "numbering"
    first_day: str = ""
    year: str = ""  # the form of a number that may be a year
    dated_year: str = ""  # the form after a month
    years: dict[str, list[str]] = field(default_factory=dict)  # a form and a word, by what follows the digits
    # Sentences.
    asks: str = ""  # question words, as patterns
    leads: str = ""  # what may come before those
    joints: str = ""  # words that start a clause
    plural_s: bool = False


@cache
def _tables() -> dict[str, Any]:
    return tomllib.loads(resources.files("stretto.text").joinpath("grammar.toml").read_text(encoding="utf-8"))


@cache
def grammar_of(language: str) -> Grammar:
    return Grammar(**_tables().get(language, {}))
