"""English numbers, money, dates, times, abbreviations and signs, as a reader says them. Letter case is kept."""

import re
from functools import cache

from num2words import num2words

from stretto.text import rules
from stretto.text.rules import (
    DOT,
    LONG_ROMAN,
    MAYBE_DOT,
    ROMAN,
    Match,
    Rule,
    any_of,
    spelt,
    table,
    word_after,
    word_before,
)
from stretto.text.units import Units, plural_amount, units_of

_TITLES = table(
    "mr=mister, mrs=missus, ms=miz, messrs=messers, dr=doctor, prof=professor, capt=captain, lt=lieutenant,"
    "sgt=sergeant, cpl=corporal, cmdr=commander, mt=mount, st=saint, ft=fort, fr=father"
)
# Without the full stop, these are words or names.
_DOTTED_TITLES = table(
    "gen=general, col=colonel, maj=major, adm=admiral, rev=reverend, hon=honorable, gov=governor, sen=senator,"
    "rep=representative, pres=president"
)
_STREETS = table("st=street, dr=drive, ave=avenue, rd=road, blvd=boulevard, ln=lane, sq=square, hwy=highway")
_ABBREVIATIONS = table(
    "etc=et cetera, vs=versus, jr=junior, sr=senior, ltd=limited, approx=approximately, dept=department,govt=government"
)
_DOTTED_ABBREVIATIONS = table(
    "e.g=for example, i.e=that is, cf=compare, viz=namely, inc=incorporated, corp=corporation, bros=brothers,"
    "esq=esquire, misc=miscellaneous, incl=including, et al=et al"
)
_BEFORE_NUMBERS = table(
    "no=number, nos=numbers, vol=volume, fig=figure, ch=chapter, p=page, pp=pages, sec=section, art=article,"
    "apt=apartment, tel=telephone, ext=extension, c=circa, ca=circa, est=established, eq=equation"
)
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_SHORT_MONTHS = {month[:3]: month for month in _MONTHS if month != "May"} | {"Sept": "September"}
_SHORT_DAYS = table("Mon=Monday, Tue=Tuesday, Tues=Tuesday, Wed=Wednesday, Thu=Thursday, Thurs=Thursday, Fri=Friday")
_DAYS = _SHORT_DAYS | table("Thur=Thursday, Weds=Wednesday, Sat=Saturday, Sun=Sunday")
_CURRENCIES = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "€": ("euro", "euros", "cent", "cents"),
    "₹": ("rupee", "rupees", "paisa", "paise"),
    "¥": ("yen", "yen", "sen", "sen"),
}
_CURRENCY_CODES = table("USD=$, GBP=£, EUR=€, INR=₹, JPY=¥")
_SCALES = table("k=thousand, m=million, mn=million, mm=million, b=billion, bn=billion, t=trillion, tn=trillion")
_DOTTED_UNITS = "mi|yd|ft|lbs?|oz|tsp|tbsp|secs?|mins?|hrs?|km|kg|cm|mm"
_SIGNS = {"%": "percent", "&": "and", "+": "plus", "=": "equals", "×": "times", "÷": "divided by", "@": "at"}
_SIGNS |= {"±": "plus or minus", "§": "section", "²": "squared", "³": "cubed", "©": "copyright", "°": "degrees"}
_SIGNS |= {"≤": "at most", "≥": "at least", "≠": "does not equal"}
_ADDRESS_SIGNS = {".": "dot", "/": "slash", "@": "at", "_": "underscore", "-": "dash", "+": "plus"}
# Those with a vowel. Capitals without one are always spelt.
_INITIALISMS = (
    "US|USA|USSR|UK|EU|UN|UAE|IT|AI|ID|OK|FBI|CIA|NSA|IRS|FDA|EPA|CEO|CFO|CTO|DNA|RNA|USB|CPU|GPU|API|URL|ATM|IBM|MIT"
    "|NBA|ABC|HIV|IQ|UFO|DIY|FAQ|VIP|SUV|MRI|ICU|IOU|UCLA|YMCA|BC|BCE|IP|OS|UI"
)
_RULERS = (
    "Henry|Edward|George|Charles|James|William|Richard|Elizabeth|Mary|Louis|Philip|Frederick|Peter|Catherine|Paul|John"
    "|Pius|Leo|Benedict|Gregory|Napoleon|Alexander|Nicholas|Ramses"
)
NUMBERED = (
    "Chapter|Part|Book|Volume|Act|Scene|Section|Article|Phase|Stage|Type|Class|Level|Title|War|Episode|Canto|Appendix"
    "|Letter|Stave|Psalm|Sonnet|Bowl"
)
# After these, a number with a capital letter is a name, as in "seat 12 A".
_LABELS = {"plan", "row", "seat", "gate", "room", "flat", "apartment", "exit", "route", "figure", "table"}
_LABELS |= set(NUMBERED.lower().split("|")) - {"level"}
# As a word of its own, "in" is a unit only where no preposition could stand.
_INCHES = (
    r"in\b| in(?=\. [a-z]|/h| (?:wide|long|tall|high|deep|thick)(?: and\b| by\b|[^\w -]|$)| of (?:rain|snow)| x [0-9])"
    r"|(?:(?<=\.[0-9])|(?<=\.[0-9]{2})) in(?=[.,)]|$)"
)
_BEFORE_DIGITS = "pin|code|passcode|zip|extension|otp"
_EMERGENCY = "911|999|112|111|101|211|311|411|511|811|988|000"
_BEFORE_YEARS = {"in", "since", "until", "till", "year", "circa", "during", "early", "late", "mid", "spring", "summer"}
_BEFORE_YEARS |= {"autumn", "fall", "winter", "the", "a", "his", "her", "their", "its", *map(str.lower, _MONTHS)}
# Any other word in lower case after four digits is taken for the thing that they count.
_AFTER_YEARS = re.compile(
    r"(a|an|the|and|or|but|to|in|on|at|of|by|as|for|from|with|when|while|that|which|until|through|is|was|has|had|will"
    r"|would|saw|brought|began|came|he|she|it|we|they|you|there|this|his|her|their|alone|onwards?|only|\w{3,}ed)"
)

_INTEGER = r"(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)"
_AMOUNT = rf"(?:{_INTEGER}(?:\.[0-9]+)?|\.[0-9]+)"
_START = r"(?<![0-9])(?<![0-9][.,])"
_SIGN = f"[{''.join(_CURRENCIES)}]"
_SCALE = rf"(?i: ?(?:thousand|[mb]illion|trillion|[bmt]n)|{any_of(_SCALES)})\b"
_MONTH = any_of(_MONTHS)
_NAMED = any_of(form for name in [*_DAYS, *_DAYS.values(), *_SHORT_MONTHS, *_MONTHS] for form in (name, name.upper()))
_DAY = r"(?:3[01]|[12][0-9]|0?[1-9])"
_HALF_DAY = rf" ?(?i:([ap])(?:\. ?m{MAYBE_DOT}|m))(?!\w)"
_OPENERS = "The|Then|He|She|It|We|They|I|You|But|And|This|That|There|What|So|A|An|In|After|Please"
_NO_OPENER = rf"(?!(?:{_OPENERS})\b(?!\.))"

# The sentence splitter's corrections. Each matches up to the start of the next word.
NOT_AN_END = re.compile(
    r"(?<![\w.])(?:(?i:mrs?|prof|vs|e\.g|i\.e|cf|viz|approx)|Ms)\. "
    rf"|(?<![\w.])(?<![0-9] )(?:(?i:{any_of(_TITLES)})|{any_of(map(str.title, _DOTTED_TITLES))})\. {_NO_OPENER}"
    rf"|(?<![\w'.°])(?<!\b[0-9] )(?<!\b[0-9]{{2}} )(?<!\b[0-9]{{3}} )(?<!\ba )(?<!\ban )(?<![Pp]lan )(?<!itamin )"
    rf"(?:[A-HJ-Z]|(?<=[A-Z]\. )I)\. {_NO_OPENER}"
    rf"|\b(?:{any_of([*_BEFORE_NUMBERS, *map(str.title, _BEFORE_NUMBERS), *_SHORT_MONTHS])})\. (?=[0-9])"
    rf"|[0-9] ?(?:{_DOTTED_UNITS})\. (?=[a-z])"
    rf"|\b(?:(?:[A-Za-z]\.){{2,6}}|(?:etc|Inc|Ltd|Co|Corp|Jr|Sr|Ph\.D|al)\.) {_NO_OPENER}"
)
AN_END = re.compile(rf"\w\. (?=(?:{_OPENERS})\b(?!\.))| (?:[A-Z]|[a-z]{{2,}})\. (?=[A-Z])")


def _words(number: int, form: str = "cardinal") -> str:
    return num2words(number, to=form).replace(",", "")


def _digits(digits: str) -> str:
    return " ".join(_words(int(digit)) for digit in digits if digit.isdigit())


def _integer(written: str, form: str = "cardinal") -> str:
    digits = written.replace(",", "")
    if len(digits) > rules.MAX_CARDINAL_DIGITS or (len(digits) > 1 and digits[0] == "0"):
        return _digits(digits)
    return _words(int(digits), form)


def _amount(written: str) -> str:
    whole, point, fraction = written.partition(".")
    return " ".join([*([_integer(whole)] if whole else []), *(["point", _digits(fraction)] if point else [])])


def _year(digits: str) -> str:
    return _words(int(digits), "year") if len(digits) == 4 else _two_digits(int(digits))


def _two_digits(number: int) -> str:
    return f"oh {_words(number)}" if number < 10 else _words(number)


def _money(sign: str, amount: str, upto: str | None, scale: str | None) -> str:
    unit, units, cent, cents = _CURRENCIES[sign]
    whole, _, fraction = amount.partition(".")
    if scale or upto or len(fraction) > 2:
        scale = (scale or "").strip().lower()
        return f" {_amount(amount)}{f' to {_amount(upto)}' if upto else ''} {_SCALES.get(scale, scale)} {units}"
    change = int(fraction.ljust(2, "0"))
    parts = [f"{_integer(whole or '0')} {unit if whole == '1' else units}"] if whole.strip("0") or not change else []
    return " " + " ".join([*parts, *([f"{_words(change)} {cent if change == 1 else cents}"] if change else [])])


def _time(match: Match) -> str:
    hour, minute, second, half = int(match[1]), int(match[2] or 0), int(match[3] or 0), match[4]
    on_the_hour = "" if half else " o'clock" if 0 < hour <= 12 else " hundred"
    said = _words(hour) + (f" {_two_digits(minute)}" if minute else on_the_hour)
    if second:
        said += f" and {_words(second)} {'second' if second == 1 else 'seconds'}"
    return f"{said} {spelt(half + 'm')}" if half else said


def _date(month: int, day: int, year: str, day_first: bool) -> str:
    name, ordinal = _MONTHS[month - 1], _words(day, "ordinal")
    return f"the {ordinal} of {name} {_year(year)}" if day_first else f"{name} {ordinal}, {_year(year)}"


def _slashed_date(match: Match, day_first: bool) -> str:
    day, month = (int(match[1]), int(match[2])) if day_first else (int(match[2]), int(match[1]))
    day, month = (month, day) if month > 12 else (day, month)
    return match[0] if month > 12 else _date(month, day, match[3], day_first)


def _day_of_month(match: Match) -> str:
    article = "" if word_before(match) == "the" else "the "
    return f"{article}{_words(int(match[1]), 'ordinal')} of {match[2]}"


def _fraction(match: Match) -> str:
    whole, above, below = match[1], int(match[2]), int(match[3])
    if not 0 < above < below or (below > 10 and below not in (12, 16, 20, 32, 64, 100)):
        return f"{whole or ''} {match[2]} {match[3]}"  # as in 24/7, 50/50 and 9/11
    part = {2: "half", 4: "quarter", 100: "hundredth"}.get(below) or _words(below, "ordinal")
    if whole and above == 1:
        return f"{_integer(whole)} and {'an' if below == 8 else 'a'} {part}"
    return f"{f'{_integer(whole)} and ' if whole else ''}{_words(above)} {part if above == 1 else f'{part}s'}"


def _fraction_of(units: Units, match: Match) -> str:
    is_part = not match[1] and int(match[2]) < int(match[3])
    name = units.name(match[4], plural_amount("1" if is_part else "2")) if match[4] else "{0}"
    return name.replace("-", " ").format(_fraction(match))


def _is_letter(match: Match) -> bool:
    """Rather than a unit, as in "3 A-levels", "seat 12 A" and "in 1961 J. F. Kennedy"."""
    letter, before = match[3], word_before(match)
    if len(letter) == 1 and re.match("-[a-z]{2}", match.string[match.end() : match.end() + 3]) and match[2] == " ":
        return True
    is_year = re.fullmatch("1[0-9]{3}|20[0-9]{2}", match[1]) and (letter == "A" or before in ("in", "since", "until"))
    return bool(re.fullmatch("[A-Z]", letter) and (is_year or before in _LABELS))


def _measure(units: Units, match: Match) -> str:
    if _is_letter(match):
        return match[0]
    whole, _, fraction = match[1].replace(",", "").partition(".")
    describes = match[2] == "-" or (word_before(match) in ("a", "an") and word_after(match))  # as in "a 60 W bulb"
    name = units.name(match[3], plural_amount(whole, fraction), "one" if describes else "")
    return name.replace("-", " ").format(_amount(match[1]))


def _inches(match: Match) -> str:
    is_one = match[1] == "1" or ("/" in match[1] and not word_before(match).isdigit())
    return f"{match[1]} {'inch' if is_one else 'inches'}{' per hour' if match[2] else ''}"


def _other_money(units: Units, sign: str, amount: str, scale: str | None) -> str:
    whole, _, fraction = amount.replace(",", "").partition(".")
    scale = (scale or "").strip().lower()
    currency = units.currency(sign, plural_amount(whole, fraction), "other" if scale else "")
    return f" {_amount(amount)} {_SCALES.get(scale, scale)} {currency} "


def _numbered(match: Match) -> str:
    """After a word in lower case, "I" is the speaker, and a lone L or C is a letter."""
    word, numeral, follows = match[1], match[2], word_after(match)
    ends = match.string[match.end() : match.end() + 1] in ("", ".", ":", ",")
    is_letter = numeral in ("L", "C") and word.lower() != "chapter"
    is_speaker = numeral == "I" and word.islower() and not (ends or (word == "chapter" and not follows))
    return match[0] if is_letter or is_speaker else f"{word} {rules.roman_value(numeral)}"


def _is_year(match: Match) -> bool:
    if not re.fullmatch("1[0-9]{3}|20[0-9]{2}", match[0]):
        return False
    after = word_after(match)
    if {word_before(match), word_before(match, 3)} & set(map(str.lower, _MONTHS)):
        return True
    if re.fullmatch("years|days|hours|miles|meters|feet|dollars|pounds|times|words|pages|percent", after):
        return False
    if word_before(match) in _BEFORE_YEARS:
        return not (word_before(match) in ("the", "his", "her", "their", "its") and re.fullmatch("[a-z]+s", after))
    return int(match[0]) >= 1010 and (not after.islower() or bool(_AFTER_YEARS.fullmatch(after)))


def _plural(match: Match) -> str:
    words = _year(match[1]) if len(match[1]) == 4 else _integer(match[1])
    words = words.removeprefix("one ") if match[1] in ("100", "1000") else words
    return re.sub("x$", "xe", re.sub("y$", "ie", words)) + "s"


def _dialled(match: Match) -> str:
    return ", ".join(map(_digits, re.findall("[0-9]+", match[0])))


def _spelt_out(match: Match) -> str:
    return match[1] + _digits(match[2])


def _street(match: Match) -> str:
    """ "Main St." is a street, but in "Visit St. Paul" a name follows."""
    name_follows = re.match(rf"\.? (?!(?:{_OPENERS})\b)[A-Z]", match.string[match.end(2) : match.end(2) + 12])
    return match[0] if name_follows and match[2].lower() in _TITLES else match[1] + _STREETS[match[2].lower()]


def _span(match: Match) -> str:
    """Of days or of months, as in "Mon-Fri"."""
    first, last = ((_DAYS | _SHORT_MONTHS).get(name.title(), name) for name in (match[1], match[3]))
    if (first.title() in _MONTHS) != (last.title() in _MONTHS):
        return match[0]
    return f"{first} {'to' if '-' in match[2] else match[2].replace('thru', 'through').strip('/')} {last}"


def _abbreviations(words: dict[str, str], ending: str) -> Rule:
    def expanded(match: Match) -> str:
        said = words[match[1].lower()]
        return f"{said.capitalize() if match[1].istitle() else said} "

    return rf"(?<![\w.])((?ai:{any_of(words)})){ending}", expanded


_WORD_RULES: list[Rule] = [
    (rules.ADDRESS, lambda match: rules.say_address(match[0], _ADDRESS_SIGNS)),
    (rf"(\b(?:[A-Z][a-z]+|[0-9]+(?:st|nd|rd|th)) )({any_of(map(str.title, _STREETS))})\b{MAYBE_DOT}", _street),
    _abbreviations(_TITLES, r"(?<![0-9] (?i:ms|ft))(?<!\bMS)(?<!\bFT)(?:\.(?= ?[^\W\d])|(?= [A-Z]))"),
    _abbreviations({title: _TITLES[title] for title in ("mr", "mrs", "dr", "prof")}, rf"\b{MAYBE_DOT}"),
    (rf"\bMs\b{MAYBE_DOT}", _TITLES["ms"]),
    _abbreviations(_DOTTED_TITLES, r"\.(?= [A-Z])"),
    _abbreviations(_ABBREVIATIONS, rf"\b{MAYBE_DOT}"),
    _abbreviations(_DOTTED_ABBREVIATIONS, rf"\b{DOT}"),
    (rf"\bCo{DOT}", "Company"),
    (r"(?<![\w/])w/(o\b|(?= ))", lambda match: "without" if match[1] else "with"),
    (r"(?<=[a-z]{2})\.(?=[a-z]{1,30}_[a-z])", " dot "),
    (r"(?<=\b[a-z])( ?)([<>])\1(?=[a-z]\b)", lambda match: f" {'less' if match[2] == '<' else 'greater'} than "),
    (r"(?<=[a-z] )v\.(?= [A-Z])", "versus"),
    _abbreviations(_BEFORE_NUMBERS, r"\. ?(?=[0-9])"),
    (rf"\b({_NAMED})\.?( ?- ?|/| to | through | thru )({_NAMED})\b{MAYBE_DOT}", _span),
    (
        rf"\b({any_of(_DAYS)})\.?(?=,? (?:[0-9]{{1,2}}(?![0-9])|[0-9]{{4}}-|{any_of(_SHORT_MONTHS)}|May)|: [0-9])",
        lambda match: _DAYS[match[1]],
    ),
    (rf"\b({any_of(_SHORT_MONTHS)})\b\.?(?= [0-9])", lambda match: _SHORT_MONTHS[match[1]]),
    (rf"(?<=[0-9] )({any_of(_SHORT_MONTHS)})\b{MAYBE_DOT}", lambda match: _SHORT_MONTHS[match[1]]),
    (rf"\b({any_of(_SHORT_DAYS)})\.(?=,? )", lambda match: _SHORT_DAYS[match[1]]),
    (rf"\bPh\.? ?D\b{MAYBE_DOT}", spelt("PhD")),
    (
        rf"\b({_RULERS}) ({ROMAN})\b(?<! [VX](?=\. [A-Z]))(?<! I(?= [a-z]|'|\. [A-Z]))",
        lambda match: f"{match[1]} the {_words(rules.roman_value(match[2]), 'ordinal')}",
    ),
    (rf"\b((?i:{NUMBERED})) ({LONG_ROMAN}|(?<=(?i:chapter) )(?i:{ROMAN})(?<! i))\b(?!')", _numbered),
    (rf"^(?=[IVX]{{2}})({ROMAN})(?=\.?$)", lambda match: str(rules.roman_value(match[1]))),
    (rf"(\b[A-Z][a-z]+ )(?=[IVX]{{2}})({ROMAN})\b", lambda match: f"{match[1]}{rules.roman_value(match[2])}"),
]


@cache
def _number_rules(day_first: bool) -> list[Rule]:
    units = units_of("en", "US")
    assert units is not None
    other = rf"(?!{_SIGN}|US\$)({units.currency_pattern})"
    return [
        ("[¼-¾⅐-⅞]", rules.open_fraction),
        (rules.PHONE, lambda match: f"plus {_dialled(match)}"),
        (rules.SPACED_GROUPS, lambda match: re.sub("[ ']", ",", match[0])),
        (
            rf"\b((?i:(?:call|dial|text|ring|phone)\w{{0,3}}|number is) )({_EMERGENCY})"
            r"(?![\w-]|[.,][0-9]| (?:times|people))",
            _spelt_out,
        ),
        (r"\b()(911)(?= (?:call|operator|dispatch|emergenc))", _spelt_out),
        (rf"\b((?i:{_BEFORE_DIGITS})(?: is|:)? )([0-9]{{4,10}})(?![\w-]|[.,][0-9])", _spelt_out),
        (rf"\b({any_of(_CURRENCY_CODES)}) ?(?=[0-9])", lambda match: _CURRENCY_CODES[match[1]]),
        (rf"(?<=[0-9]) ?({any_of(_CURRENCY_CODES)})\b", lambda match: _CURRENCY_CODES[match[1]]),
        (
            r"\b(1[0-9]{3}|20[0-9]{2})-(0[1-9]|1[0-2])-(3[01]|[12][0-9]|0[1-9])\b",
            lambda m: _date(int(m[2]), int(m[3]), m[1], day_first),
        ),
        (rf"\b({_DAY})/({_DAY})/([12][0-9]{{3}}|[0-9]{{2}})\b", lambda match: _slashed_date(match, day_first)),
        (
            r"(?:\([0-9]{3}\) ?|\b(?:1-)?[0-9]{3}[-. ])[0-9]{3}[-. ][0-9]{4}\b|\b[0-9]{3}-(?![0-9]{2}00)[0-9]{4}\b",
            _dialled,
        ),
        (r"(?<=[0-9]) ?- ?(?=[0-9.]{1,20} ?=)", " minus "),
        (r"\b([0-9]{1,3}) - (?=([0-9]{1,3})\b)", lambda m: f"{m[1]} to " if int(m[1]) < int(m[2]) else m[0]),
        (r" ?([<>]) ?(?=[$£€]?[0-9])", lambda match: " less than " if match[1] == "<" else " greater than "),
        (r"[#№] ?(?=[0-9])", " number "),
        (r"[~≈] ?(?=[$£€]?[0-9])", " about "),
        (rf"(?<=[0-9])/({units.pattern})", lambda match: f" per {units.bare(match[1]).replace('-', ' ')}"),
        (r"(?<=[0-9])/([a-z]{3,20})\b", r" per \1"),
        (r"(?<=UTC|GMT)-(?=[0-9])", " minus "),
        (rf"(?<![\w.])-(?={_SIGN}?\.?[0-9])(?<![%°)\"']-)", "minus "),
        (rf"(?<!\w){other} ?({_AMOUNT})({_SCALE})?", lambda match: _other_money(units, *match.groups())),
        (rf"{_START}({_AMOUNT})({_SCALE})? ?{other}(?!\w)", lambda m: _other_money(units, m[3], m[1], m[2])),
        (
            rf"(?:\bUS)?({_SIGN}) ?({_AMOUNT})(?: ?- ?{_SIGN}?({_AMOUNT})(?![0-9]))?({_SCALE})?",
            lambda m: _money(*m.groups()),
        ),
        (rf"{_START}({_AMOUNT})({_SCALE})? ?({_SIGN})", lambda match: _money(match[3], match[1], None, match[2])),
        (
            rf"\b({_MONTH}) ({_DAY})-({_DAY})\b",
            lambda m: f"{m[1]} {_words(int(m[2]), 'ordinal')} to {_words(int(m[3]), 'ordinal')}",
        ),
        (r"\b([12][0-9]{3})-([12][0-9]{3}|[0-9]{2})\b(?!-| [a-z]+s\b)", lambda m: f"{_year(m[1])} to {_year(m[2])}"),
        (
            r"(?<![\w-])([0-9][0-9.,:]{0,20}(?:%|°[CF]?| ?[ap]m| ?[AP]M)?)-(?=[0-9][0-9.,:]{0,20}(?![0-9.,:]*[-/]))",
            r"\1 to ",
        ),
        (rf"{_START}(1[0-2]|0?[1-9])(?:[:.]([0-5][0-9]))?(?::([0-5][0-9]))?{_HALF_DAY}", _time),
        (rf"{_START}(?<!:)(2[0-4]|[01]?[0-9]):([0-5][0-9])(?::([0-5][0-9]))?()(?![0-9])(?: o'clock)?", _time),
        (r"(?<=[0-9]):(?=[0-9])", " to "),
        (rf"\b({_MONTH}) ({_DAY})\b(?![.,][0-9])", lambda match: f"{match[1]} {_words(int(match[2]), 'ordinal')}"),
        (rf"{_START}\b({_DAY})(?:st|nd|rd|th)? ({_MONTH})\b", _day_of_month),
        (r"\bv(?=[0-9]+\.[0-9])", "version "),
        (rf"{_START}[0-9]+(?:\.[0-9]+){{2,}}", lambda match: " point ".join(map(_integer, match[0].split(".")))),
        (rf"{_START}(?<![^\W\d])((?:[0-9]/)?{_AMOUNT})(?:{_INCHES})(?:\.(?= [a-z]))?(/h\b)?", _inches),
        (
            rf"{_START}(?<!/)(?:([0-9]+)[ -]+)?([0-9]{{1,3}})[/⁄]([0-9]{{1,3}})(?:st|nd|rd|th)?s?(?![0-9/])"
            rf"(?: ?({units.pattern})(?:\.(?= [a-z]))?)?",
            lambda match: _fraction_of(units, match),
        ),
        (r"\b([0-9])' ?([0-9]{1,2})\"", lambda match: f"{_words(int(match[1]))} foot {_words(int(match[2]))}"),
        (r"\b([0-9]{1,3}) ?m(?:in)? ?([0-5]?[0-9]) ?s\b", r"\1 min \2 s"),
        (r"(?<=[0-9] degrees )([CF])\b", lambda match: "Celsius" if match[1] == "C" else "Fahrenheit"),
        (r"\b([0-9]{1,3}) ?h ?([0-5]?[0-9]) ?m(?:in)?\b", r"\1 h \2 min"),
        (
            rf"{_START}(?<![^\W\d])({_AMOUNT})([ -]?)({units.pattern})(?:\.(?= [a-z]))?",
            lambda match: _measure(units, match),
        ),
        (
            rf"{_START}(?<![^\W\d])({_AMOUNT})(k|K(?= [a-z]+s\b)|bn|[MB](?= [a-z]))\b",
            lambda m: f"{_amount(m[1])} {_SCALES[m[2].lower()]}",
        ),
        (r"(?<=[0-9]) ?x ?(?=[0-9])", " by "),
        (r"(?<=[0-9]) ?\* ?(?=[0-9])", " times "),
        (r"(?<=[0-9])x\b", " times"),
        (r"(?<=\w)\^([23])(?![0-9]|\.[0-9])", lambda match: " squared" if match[1] == "2" else " cubed"),
        (r"(?<=\w)\^(?=[0-9])", " to the power of "),
        (rf"{_START}({_INTEGER})(?i:st|nd|rd|th)\b", lambda match: " " + _integer(match[1], "ordinal")),
        (rf"{_START}'?\b([0-9]{{1,4}})'?s\b", _plural),
        (r"(?<=[^\W\d])(?=[0-9])|(?<=[0-9])(?=[^\W\d])", " "),
        (
            rf"{_INTEGER}(?:\.[0-9]+)?|(?<![\w.])\.[0-9]+",
            lambda match: _year(match[0]) if _is_year(match) else _amount(match[0]),
        ),
    ]


_LAST_RULES: list[Rule] = [
    (rf"(?<![\w.])(?:[A-Za-z]\.)+[A-Za-z]\b{MAYBE_DOT}", lambda match: spelt(match[0])),
    (rf"(?<![\w'{rules.INNER_DOT}])([A-Z])\.(?= [A-Z])", lambda match: "A-" if match[1] == "A" else match[1]),
    (rf"\b(?:{_INITIALISMS}|[B-DF-HJ-NP-TV-XZ]{{2,6}})\b", lambda match: spelt(match[0])),
    (rf"\b({_INITIALISMS}|[B-DF-HJ-NP-TV-XZ]{{2,6}})s\b", lambda match: f"{spelt(match[1])}'s"),
    (r"\bC#", "C sharp"),
    (r"(?<=[a-z]s)(?<!days)/(?=(?:second|minute|hour|day|week|month|year)\b)", " per "),
    (r"(?<=\w)/(?=\w)", " "),
    (rf" ?([{''.join(_SIGNS)}])", lambda match: f" {_SIGNS[match[1]]} "),
    (_SIGN, lambda match: f" {_CURRENCIES[match[0]][1]} "),
]
# Most sentences have nothing for any rule, and a large dataset is read much sooner for seeing that first.
_NOT_PLAIN = re.compile(
    r"[^A-Za-z ,;:'\"?!().-]|\..|[A-Z][a-z]*[A-Z]|[a-z] [IVX]\b(?! [a-z])|\b[VX]\b|[a-z](?: ?- ?| to | thr[a-z]+ )[A-Z]"
)
_SHORT_WORDS = {"co", "al", *_TITLES, *_STREETS, *_ABBREVIATIONS, *_DOTTED_ABBREVIATIONS, *NUMBERED.lower().split("|")}


def expand_english(sentence: str, day_first: bool = False) -> str:
    """`day_first` reads 3/5/2024 as the third of May."""
    if not _NOT_PLAIN.search(sentence) and _SHORT_WORDS.isdisjoint(re.findall("[a-z]+", sentence.lower())):
        return sentence
    text = rules.apply(_WORD_RULES, sentence)
    if re.search("[0-9¼-¾⅐-⅞]", text):
        text = rules.apply(_number_rules(day_first), text)
    return rules.apply(_LAST_RULES, text)
