"""Numbers, units, money, dates and times in every language but English and German, which have rules of their own."""

import re
from collections.abc import Callable, Iterator
from datetime import date
from functools import cache, partial

import regex
from babel.dates import format_date

from stretto.text import rules
from stretto.text.grammar import grammar_of
from stretto.text.numerals import PLAIN, SETTLED, Numerals
from stretto.text.rules import MAYBE_DOT, any_of
from stretto.text.units import Units, locale_of, plural_amount, units_of

_Match = regex.Match[str]
_Rule = tuple[str, Callable[[_Match], str]]

_START = r"(?<![0-9])(?<![0-9][.,])"
_HOUR, _SIXTY = "2[0-4]|[01]?[0-9]", "[0-5][0-9]"
_DAY, _YEAR = "3[01]|[12][0-9]|0?[1-9]", "1[0-9]{3}|20[0-9]{2}"
_ABBREVIATED = r"(?:(?<=\p{L})\.(?=,| \p{Ll}))?"  # a symbol's own full stop
_FRACTIONS = ("1/2", "1/3", "2/3", "1/4", "3/4")
_ORDINAL_ROMANS = r"(?=[IVX]{2}|[IVX](?:e|er) (?:siècle|arr))"
# What stands shortly before a telephone number, in the languages that write it in groups like a large amount.
_CALLING = (
    r"(?i:\b(?:t[eé]l(?:[eé](?:f|ph)on\w*)?|tlf|llam[ae]r?|ligue|zadzwoń|chiama|(?:za)?volej(?:te)?|тел(?:ефон\w?)?))"
)
_CENTURY_TURNS = 50  # a year of two digits below this is in our century


def _spaced(gap: str, replacement: Callable[[_Match], str], match: _Match) -> str:
    said, text = " ".join(replacement(match).split()), match.string
    if said == match[0]:
        return said
    before, after = text[match.start() - 1 : match.start()], text[match.end() : match.end() + 1]
    return f"{gap * before.isalnum()}{said}{gap * (after.isalnum() or after in tuple('€$£'))}"


def _word_before(match: _Match, skipped: str = "") -> str:
    before = match.string[max(match.start() - 40, 0) : match.start()]
    found = regex.search(r"(?r)(\w+) $", before.removesuffix(f"{skipped} ") if skipped else before)
    return found[1].lower() if found else ""


def _parts(match: _Match) -> tuple[str, str]:
    """An amount's digits before its decimal sign, and after it."""
    return regex.sub("[.,]", "", match["whole"]), match["fraction"] or ""


class _Reader:
    def __init__(self, language: str, region: str, keep_digits: bool) -> None:
        self._grammar, self._numerals = grammar_of(language), Numerals(language, region, keep_digits)
        self._locale, self._units = locale_of(language, region), units_of(language, region)
        self._keep_digits = keep_digits
        self._decimal = self._locale.number_symbols["latn"]["decimal"] if self._locale else "."
        group = "," if self._decimal == "." else r"\."
        integer = rf"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}}){{0,4}}{group}[0-9]{{3}}(?![0-9]|{group}[0-9])|[0-9]+"
        self._amount = rf"{_START}(?P<whole>{integer})(?:[.,](?P<fraction>[0-9]+))?(?![0-9])"
        self._noun = rf"(?!(?:{any_of(self._grammar.small.split()) or '(?!)'})\b)\p{{Ll}}[\w-]+"
        self._noun_after = regex.compile(f" ({self._noun})")
        steps = [*self._first_rules(), *self._date_rules(), *self._sign_rules(), *self._clock_rules()]
        steps += [
            *self._ordinal_rules(),
            *(self._measure_rules(self._units) if self._units else []),
            *self._last_rules(),
        ]
        self._rules = [(regex.compile(pattern), partial(_spaced, self._numerals.gap, said)) for pattern, said in steps]

    def read(self, text: str) -> str:
        text = re.sub("[¼-¾⅐-⅞]", rules.open_fraction, text)
        for pattern, replacement in self._rules:
            text = pattern.sub(replacement, text)
        for written, elided in self._grammar.elisions.items():
            text = regex.sub(written, elided, text)
        return text.translate(SETTLED)

    def _first_rules(self) -> Iterator[_Rule]:
        if self._grammar.dot:
            signs = {".": self._grammar.dot, "/": " ", "_": " ", "-": " "}
            yield rules.ADDRESS, lambda match: rules.say_address(match[0], signs)
        for written, word in self._grammar.words.items():
            yield written, partial(lambda word, _: word, word)
        yield r"\b([0-9]{1,3}) ?h ?([0-9]{1,2}) ?min\b", lambda match: f"{match[1]} h {match[2]} min"
        yield rules.PHONE, lambda match: f"{self._grammar.plus} {self._dialled(match)}"
        yield r"(?<![\w.,:/-])0[0-9]{1,4}[ /-][0-9]{5,10}(?![0-9])", self._dialled
        yield (
            rf"(?=[0-9])(?<={_CALLING}[.:]? (?:\p{{L}}{{1,7}} ){{0,2}})"
            r"[0-9]{1,3}(?:[ -](?!000)[0-9]{2,4}){2,5}(?![0-9])",
            self._dialled,
        )
        yield rules.SPACED_GROUPS, lambda match: regex.sub("[ ']", "", match[0])
        yield (
            rf"(?<![\w'.-])(?<!\p{{Lu}}\p{{Lu}} ){_ORDINAL_ROMANS}({rules.ROMAN})(e|er|ème)?\b",
            self._roman,
        )

    def _dialled(self, match: _Match) -> str:
        numerals, groups = self._numerals, regex.findall("[0-9]+", match[0])
        return ", ".join(numerals.integer(group) if len(group) <= 3 else numerals.digits(group) for group in groups)

    def _roman(self, match: _Match) -> str:
        number, romans = rules.roman_value(match[1]), self._grammar.romans
        form = next((romans[after] for after in romans if regex.match(after, match.string, pos=match.end())), "")
        return self._numerals.say(number, form) if form else f"{number}{match[2] or ''}"

    def _date_rules(self) -> Iterator[_Rule]:
        if self._locale is None:
            return
        grammar, say = self._grammar, self._numerals.say
        month_first = self._locale.date_formats["short"].pattern.startswith("M")
        yield (
            rf"{_START}(?P<year>{_YEAR})([-/.]) ?(?P<month>[01]?[0-9])\2 ?(?P<day>{_DAY})(?![0-9])",
            lambda match: self._long_date(match, match["day"], match["month"]),
        )
        yield (
            rf"{_START}({_DAY})([-/.]) ?({_DAY})\2 ?(?P<year>{_YEAR}|(?<=[0-9]{{2}}.[0-9]{{2}}.|/)[0-9]{{2}})"
            r"(?![-/.]?[0-9])(?: ?[гр]\b)?",
            lambda match: self._long_date(match, *(match.group(3, 1) if month_first else match.group(1, 3))),
        )
        months = rf"(?i:{any_of(self._locale.months['format']['wide'].values())})\b"
        if self._locale.date_formats["long"].pattern.startswith("y. MMMM"):
            yield (
                rf"{_START}(?:({_YEAR})\. )?({months}) ({_DAY})\b(?![-:]){MAYBE_DOT}",
                lambda match: f"{say(int(match[1])) if match[1] else ''} {match[2]} {say(int(match[3]), grammar.day)}",
            )
            yield (  # an ending that starts with a long vowel takes the place of the day's own
                rf"{_START}({_DAY})-j?([áé]\p{{Ll}}+)",
                lambda match: say(int(match[1]), grammar.day)[:-1] + match[2],
            )
        for after, (form, word) in grammar.years.items():
            yield (
                rf"{_START}({_YEAR})(?:{after})(?:(?<=\b\w|[0-9]\w){MAYBE_DOT})?",
                partial(lambda form, word, match: say(int(match[1]), form) + word, form, word),
            )
        if grammar.dated_year:
            yield rf"(?<={months} )(?:{_YEAR})\b", lambda match: say(int(match[0]), grammar.dated_year)
        yield (
            rf"{_START}({_DAY})\.?(?= (?:de )?{months})",
            lambda match: say(day := int(match[1]), (day == 1 and grammar.first_day) or grammar.day),
        )

    def _long_date(self, match: _Match, day: str, month: str) -> str:
        """As the language writes it in full, which the next rules read."""
        year = int(match["year"])
        year += 0 if year > 99 else 2000 if year < _CENTURY_TURNS else 1900
        day, month = (month, day) if int(month) > 12 else (day, month)
        try:
            return format_date(date(year, int(month), int(day)), "long", self._locale).removesuffix(".")
        except ValueError:
            return match[0]

    def _sign_rules(self) -> Iterator[_Rule]:
        grammar = self._grammar
        if grammar.compares:
            names = dict(zip("<>~", grammar.compares.split(","), strict=True))
            yield r"([<>~≈]) ?(?=[-€$£]?[0-9])", lambda match: names.get(match[1], names["~"])
        yield r"±(?= ?[0-9])", lambda _: f"{grammar.plus} {self._numerals.minus}" if grammar.plus else "±"
        measured = rf" ?(?:{self._units.pattern if self._units else '%'}|(?:{grammar.hour_words})\b)"
        yield rf"{rules.PAIR}(?=({measured})?)", self._pair
        yield (
            r"(?<![\w.,:-])(?!0[0-9]+-)(-?[0-9][0-9.,:h]{0,20}(?: ?[%°]C?)?)-(?=-?[0-9][0-9.,:h]{0,20}+(?![-/]))",
            lambda match: f"{match[1]} {grammar.to or '-'}",
        )
        yield r"(?<![\p{Latin}\p{Cyrillic}\p{Greek}\d.,%)-])-(?=[€$£]?[0-9])", lambda _: self._numerals.minus
        if grammar.plus:
            yield r"\+(?= ?[0-9])", lambda _: grammar.plus
        if grammar.ampersand:
            yield "&", lambda _: grammar.ampersand

    def _pair(self, match: _Match) -> str:
        """A range rises, or has a unit. Any other pair is a score, unless spaces make its dash a pause."""
        if int(match[1]) < int(match[3]) or match[4]:
            return f"{match[1]} {self._grammar.to or '-'} {match[3]}"
        first, second = (self._numerals.say(int(each)) for each in match.group(1, 3))
        return match[0] if match[2] else f"{first} {self._grammar.score} {second}"

    def _clock_rules(self) -> Iterator[_Rule]:
        grammar = self._grammar
        after = rf" ?(?:{grammar.hour_words})(?![\w/])"
        before = rf"(?<=\b(?i:{grammar.before_clock or '(?!)'}) [0-9]+)"
        yield (
            rf"{_START}(?<!:)({_HOUR})(?::| ?[hu] ?|{before}\.|\.(?=[0-9]{{2}}{after}))({_SIXTY})(?::({_SIXTY}))?"
            rf"(?![0-9]|[.,][0-9]|(?<=h [0-9]+) min\b)(?:{after}| ?min\b)?",
            self._time,
        )
        if grammar.clock_word:
            yield rf"\b(?i:{grammar.before_clock})(?= [\w])", lambda _: grammar.clock_word

    def _time(self, match: _Match) -> str:
        grammar, numerals, minute = self._grammar, self._numerals, int(match[2])
        before, hour = _word_before(match), int(match[1])
        form = next((form for words, form in grammar.hours.items() if regex.fullmatch(words, before)), PLAIN)
        minutes = numerals.say(minute, grammar.minute)
        said = grammar.clock[minute > 0].format(
            h=numerals.say(hour, form),
            hours=self._named(self._units.name("h", plural_amount(str(hour))), str(hour)) if self._units else "",
            m=minutes,
            mm=f"{numerals.say(0)} {minutes}" if minute < 10 else minutes,
        )
        return f"{said} {numerals.say(int(match[3]))}" if int(match[3] or 0) else said

    def _ordinal_rules(self) -> Iterator[_Rule]:
        for after, form in self._grammar.ordinals.items():
            yield (
                rf"{_START}(?<!\p{{L}})([1-9][0-9]{{0,2}})(?:{after.replace('NOUN', self._noun)})(?![\w'])",
                partial(lambda form, match: self._numerals.say(int(match[1]), form), form),
            )

    def _measure_rules(self, units: Units) -> Iterator[_Rule]:
        compact = units.locale.compact_decimal_formats.get("long", {})
        scales = {word for each in compact.values() for scale in each.values() for word in scale.pattern.split()[1:]}
        word = rf"(?:{any_of(scales) or '(?!)'})\b"
        scale = rf"(?: (?P<scale>{word}(?: {word})?))?"
        sign = rf"(?P<sign>{units.currency_pattern})"
        per = rf"(?:/(?P<per>{units.pattern}))?"
        if units.scales:  # a single letter is one only before a currency, as in "2 M€"
            yield (
                rf"{self._amount} ?(?P<short>{any_of(units.scales)})"
                rf"(?:(?= ?(?:{units.currency_pattern}))|(?<=\p{{L}}{{3}})\b)"
                rf"(?:\.(?=,| \p{{Ll}}| (?:{units.currency_pattern})))?",
                lambda match: (
                    match.string[match.start() : match.start("short")].strip()
                    + f" {units.scale(match['short'], plural_amount(*_parts(match)))}"
                ),
            )
        if self._grammar.fractions:
            yield (
                rf"{_START}(?<!/)({any_of(_FRACTIONS)}) ?({units.pattern})",
                lambda match: units.name(match[2], plural_amount("1")).format(match[1]),
            )
        yield (
            rf"{self._amount}(?:,-)?{scale} ?{sign}(?![\p{{Latin}}\p{{Cyrillic}}0-9]){per}{_ABBREVIATED}",
            partial(self._money, units),
        )
        yield rf"(?<![\p{{Latin}}\p{{Cyrillic}}]){sign} ?{self._amount}(?:,-)?{scale}{per}", partial(self._money, units)
        yield rf"(?<![0-9] ?)(?P<unit>%){self._amount}", partial(self._measure, units)
        yield (
            rf"(?P<minus>{self._numerals.minus} ?)?(?<!\p{{Latin}}){self._amount} ?(?P<unit>{units.pattern})"
            rf"{_ABBREVIATED}",
            partial(self._measure, units),
        )
        yield (
            "€|%|°C",
            lambda match: units.currency("€", plural_amount("5")) if match[0] == "€" else units.bare(match[0]),
        )

    def _case(self, match: _Match, whole: str, fraction: str) -> tuple[bool, str]:
        """Whether a preposition puts the amount in the genitive, and the plural category that then has its ending."""
        if fraction or _word_before(match, self._numerals.minus) not in self._grammar.genitive_after.split():
            return False, ""
        return True, "other" if self._locale and self._locale.plural_form(plural_amount(whole)) == "one" else "many"

    def _named(self, name: str, whole: str, fraction: str = "", genitive: bool = False) -> str:
        noun = regex.search(r"[\p{L}\p{M}-]+", name.partition("{0}")[2])
        return name.format(self._number(whole, fraction, noun[0] if noun else "", genitive))

    def _measure(self, units: Units, match: _Match) -> str:
        whole, fraction = _parts(match)
        genitive, category = self._case(match, whole, fraction)
        name = units.name(match["unit"], plural_amount(whole, fraction), category)
        minus = match.groupdict().get("minus") or ""  # some names come before the amount
        return self._named(
            name.replace("{0}", minus + "{0}") if "{0}" in name else minus + name, whole, fraction, genitive
        )

    def _money(self, units: Units, match: _Match) -> str:
        grammar, sign, gap = self._grammar, match["sign"], self._numerals.gap
        whole, fraction = _parts(match)
        change = int(fraction.ljust(2, "0")) if len(fraction) <= 2 and not match["scale"] else None
        if match["scale"]:
            currency = units.currency(sign, plural_amount("100"))
            of = "" if match["scale"] in units.thousands else grammar.of
            said = self._named(f"{{0}} {match['scale']} {of} {currency}", whole, fraction)
        elif grammar.of and whole.endswith("000000") and not change:
            said = f"{self._numerals.integer(whole)} {grammar.of} {units.currency(sign, plural_amount('100'))}"
        elif change and whole == "0" and grammar.cents and sign in "€$":
            said = f"{self._numerals.say(change)} {grammar.cents}"
        elif change is None or (change and (whole == "0" or not grammar.cents)):
            said = self._named(f"{{0}}{gap}{units.currency(sign, plural_amount(whole, fraction))}", whole, fraction)
        else:
            genitive, category = self._case(match, whole, "")
            said = self._named(f"{{0}}{gap}{units.currency(sign, plural_amount(whole), category)}", whole, "", genitive)
            said += f" {grammar.before_cents} {self._numerals.say(change)}" if change else ""
        return units.per(match["per"]).format(said).replace("/", " ") if match["per"] else said

    def _last_rules(self) -> Iterator[_Rule]:
        grammar, numerals = self._grammar, self._numerals
        if grammar.fractions:
            names = dict(zip(_FRACTIONS, grammar.fractions.split(","), strict=True))
            yield (
                rf"{_START}(?<!/)(?:([0-9]{{1,3}}) +)?({any_of(names)})(?![0-9/])",
                lambda m: f"{numerals.integer(m[1])} {grammar.ampersand} {names[m[2]]}" if m[1] else names[m[2]],
            )
        yield (
            rf"{_START}(?![0-9]{{1,3}}(?:\.[0-9]{{3}})++(?!\.?[0-9]))[0-9]+(?:\.[0-9]+){{2,}}",
            lambda match: f" {grammar.dot} ".join(map(numerals.integer, match[0].split("."))),
        )
        yield r"(?<=[0-9])[:/](?=[0-9])", lambda _: ""
        yield self._amount, self._count
        yield "[0-9]+", lambda match: numerals.integer(match[0])

    def _count(self, match: _Match) -> str:
        whole, fraction = _parts(match)
        noun = self._noun_after.match(match.string, match.end(), match.end() + 40)
        if self._grammar.year and not (noun or self._keep_digits) and regex.fullmatch("1[1-9][0-9]{2}", match[0]):
            return self._numerals.say(int(whole), self._grammar.year)
        return self._number(whole, fraction, noun[1] if noun else "", self._case(match, whole, fraction)[0])

    def _number(self, whole: str, fraction: str, noun: str, genitive: bool) -> str:
        numerals = self._numerals
        if not fraction:
            return numerals.integer(whole, numerals.form_before(noun, whole, genitive) if noun or genitive else PLAIN)
        if not numerals.point:
            return numerals.integer(whole) + self._decimal + numerals.digits(fraction).replace(" ", "")
        # Languages with a decimal comma say two places as a number.
        places = numerals.integer(fraction) if len(fraction) < 3 and self._decimal == "," else numerals.digits(fraction)
        return numerals.gap.join([numerals.integer(whole), numerals.point, places])


@cache
def _reader(language: str, region: str, keep_digits: bool) -> _Reader:
    return _Reader(language, region, keep_digits)


def expand_numbers(sentence: str, language: str, region: str, keep_digits: bool) -> str:
    """`keep_digits` leaves plain numbers to espeak-ng. They also stay where the language has no number words."""
    if not regex.search(r"[0-9¼-¾⅐-⅞%&€°]|\w\.\w|\b[IVX]", sentence):
        return sentence
    return _reader(language, region, keep_digits).read(sentence)
