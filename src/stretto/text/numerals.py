"""A number in words, in the form that its place in a sentence asks for."""

import re
from contextlib import suppress

import regex
from num2words import num2words
from unicode_rbnf import RbnfEngine
from unicode_rbnf.engine import NoRuleForNumberError

from stretto.text.grammar import grammar_of

PLAIN = "numbering"
_MAX_DIGITS = 12
_UNSPACED_LANGUAGES = ("ja", "ko", "th", "yue", "zh")
# Digits that are settled wait as wide ones, which no later rule takes for a number.
_WIDE = str.maketrans("0123456789", "０１２３４５６７８９")
SETTLED = {wide: narrow for narrow, wide in _WIDE.items()}


class Numerals:
    """With `keep_digits`, a plain number stays for espeak-ng, which stresses digits better than the same words."""

    def __init__(self, language: str, region: str, keep_digits: bool) -> None:
        names = (f"{language}_{region}", "no" if language == "nb" else language)
        name = next((name for name in names if name in RbnfEngine.get_supported_languages()), None)
        self._engine = RbnfEngine.for_language(name) if name else None
        self._language, self._grammar = language, grammar_of(language)
        self._keep_digits = keep_digits or name is None
        self.gap = "" if language in _UNSPACED_LANGUAGES else " "
        self.minus = self._grammar.minus or self._around("-1")[0] or "minus"
        self.point = self._grammar.point or self._around("1.1")[1]

    def _by_rule(self, number: int | str, rules: str) -> str:
        if self._engine:
            with suppress(NoRuleForNumberError):
                return self._engine.format_number(number, ruleset_names=[f"spellout-{rules}"]).text.strip()
        return ""

    def _around(self, ones: str) -> list[str]:
        """The words between the ones of a number, which are its signs' names."""
        for rules in (PLAIN, "cardinal", "cardinal-masculine"):
            if (one := self._by_rule(1, rules)) and one in (said := self._by_rule(ones, rules)):
                return [word.strip() for word in said.split(one)]
        return ["", ""]

    def _words(self, number: int, form: str) -> str:
        """Or "" if the language has no such form of it."""
        if form in self._grammar.forms:
            base, *changes = self._grammar.forms[form]
            words = self._words(number, base)
            for change in changes:
                pattern, replacement = change.split(">")
                words = re.sub(pattern, replacement, words)
            return words
        if form == "ordinal" and (listed := self._grammar.first_ordinals.split()):
            parts = [number] if number <= 20 else [number // 10 + 18, number % 10]
            return " ".join(listed[part - 1] for part in parts if part) if number < 40 else ""
        if form == "ordinal" and self._language in ("pl", "uk"):
            return num2words(number, lang=self._language, to="ordinal") if 0 < number < 3000 else ""
        return self._by_rule(number, form).replace("ʼ", "'")

    def say(self, number: int, form: str = PLAIN) -> str:
        if form == "digits":
            return self.digits(str(number))
        if self._keep_digits and form == PLAIN:
            return str(number).translate(_WIDE)
        plain = self._words(number, PLAIN) or str(number).translate(_WIDE)
        words = plain if form == PLAIN else self._words(number, form) or plain
        if not self._keep_digits or number == 1:
            return words
        if words == plain:
            return self.say(number)
        tens = number - number % 10
        head = f"{self._words(tens, PLAIN)} "
        return f"{self.say(tens)} {words.removeprefix(head)}" if words.startswith(head) else words

    def digits(self, digits: str) -> str:
        return (" " if self._keep_digits else self.gap).join(self.say(int(digit)) for digit in digits)

    def integer(self, digits: str, form: str = PLAIN) -> str:
        if len(digits) > _MAX_DIGITS or (len(digits) > 1 and digits[0] == "0"):
            return self.digits(digits)
        return self.say(int(digits), form)

    def form_before(self, noun: str, digits: str, genitive: bool = False) -> str:
        """The form that agrees with the noun. In the genitive, a noun after one ends as it does after two."""
        counted = f"{'2' if genitive else digits[-1]} {noun.lower()}"
        forms = (form for form, nouns in self._grammar.genders.items() if regex.fullmatch(nouns, counted))
        form = next(forms, self._grammar.counting)
        return f"{'cardinal-masculine' if form == PLAIN else form}-genitive" if genitive else form
