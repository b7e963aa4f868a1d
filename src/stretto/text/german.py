"""German numbers, money, dates, times, abbreviations and signs, as a reader says them. Letter case is kept."""

import re
from functools import cache

from num2words import num2words

from stretto.text import rules
from stretto.text.rules import DOT, MAYBE_DOT, ROMAN, Match, Rule, any_of, spelt, table, word_after, word_before
from stretto.text.units import Units, plural_amount, units_of

# Something always follows these, so their full stop ends no sentence. A space in a key may be left out.
_LEADING = table(
    "z. B=zum Beispiel, d. h=das heißt, u. a=unter anderem, z. T=zum Teil, v. a=vor allem, u. U=unter Umständen,"
    "i. d. R=in der Regel, z. Zt=zurzeit, Dr=Doktor, Prof=Professor, Hr=Herr, Hrn=Herrn, Fr=Frau, St=Sankt, ca=zirka,"
    "Dipl.-Ing=Diplomingenieur, bzw=beziehungsweise, vgl=vergleiche, ggf=gegebenenfalls, evtl=eventuell,"
    "exkl=exklusive, zzgl=zuzüglich, bzgl=bezüglich, bspw=beispielsweise, sog=sogenannte, geb=geboren, gest=gestorben,"
    "Nr=Nummer, Tel=Telefon, Abs=Absatz, Abb=Abbildung, Kap=Kapitel, Bd=Band, mind=mindestens, max=maximal, vs=versus,"
    "inkl=inklusive, allg=allgemein, ehem=ehemals, lt=laut"
)
_TRAILING = table(
    "usw=und so weiter, etc=et zetera, u. v. m=und vieles mehr, o. Ä=oder Ähnliches, u. Ä=und Ähnliches,"
    "v. Chr=vor Christus, n. Chr=nach Christus, Jh=Jahrhundert, Str=Straße, MwSt=Mehrwertsteuer, s. o=siehe oben,"
    "s. u=siehe unten, Hbf=Hauptbahnhof, Tsd=tausend, Co=Co"
)
_BEFORE_NUMBERS = table("S=Seite, Art=Artikel")
_MONTHS = "Januar Februar März April Mai Juni Juli August September Oktober November Dezember".split()  # noqa: SIM905
_SHORT_MONTHS = {month[:3]: month for month in _MONTHS if len(month) > 4} | {"Sept": "September"}
_WEEKDAYS = table("Mo=Montag, Di=Dienstag, Mi=Mittwoch, Do=Donnerstag, Fr=Freitag, Sa=Samstag, So=Sonntag")
_CURRENCIES = {"€": "Euro", "EUR": "Euro", "Euro": "Euro", "$": "Dollar", "USD": "Dollar", "Dollar": "Dollar"}
_CURRENCIES |= {"£": "Pfund", "CHF": "Franken", "Franken": "Franken", "DM": "Mark"}
_CHANGE = {"Pfund": "Pence", "Franken": "Rappen", "Mark": "Pfennig"}
_SCALES = table("Mio=Millionen, Mill=Millionen, Millionen=Millionen, Mrd=Milliarden, Milliarden=Milliarden")
_FEMININE_UNITS = re.compile(r"(?i).*(?:stunde|minute|sekunde|tonne|meile|kalorie|unze|gallone|umdrehung|stärke|phäre)")
# A full stop between digits is a decimal sign, as devices write it, unless it follows one of these.
_NUMBERED = {"version", "kapitel", "abschnitt", "punkt", "nummer", "abbildung", "tabelle", "aufgabe", "raum", "web"}
_NUMBERED |= {"python", "windows", "android", "ios", "usb", "bluetooth", "hdmi", "industrie", "v"}
_SIGNS = {"%": "Prozent", "&": "und", "+": "plus", "=": "gleich", "×": "mal", "÷": "durch", "@": "ät", "§": "Paragraf"}
_SIGNS |= {"€": "Euro", "$": "Dollar", "£": "Pfund", "°": "Grad", "²": "hoch zwei", "³": "hoch drei"}
_COMPARISONS = {"<": "unter", ">": "über", "~": "etwa", "≈": "etwa", "±": "plus minus"}
_ADDRESS_SIGNS = {".": "Punkt", "/": "Schrägstrich", "@": "ät", "_": "Unterstrich", "-": "Strich", "+": "plus"}
# Those with a vowel. Capitals without one are always spelt.
_INITIALISMS = "USA|US|EU|UN|ARD|ADAC|AG|ICE|IC|SUV|CDU|CSU|AfD|ORF|ÖBB|ÖVP|SPÖ|FPÖ|EZB|EDV|EM|KI|USB|DNA|AOK|IHK|WHO"
# The words that show an ordinal's ending.
_BEFORE_EN = {"am", "im", "vom", "zum", "zur", "beim", "dem", "den", "des", "ab", "bis", "seit"}
_BEFORE_E = {"der", "die", "das", "ins", "ans", "aufs", "jeder", "jede", "jedes", "diese", "dieser", "dieses"}
_DATIVE = {
    "in",
    "an",
    "auf",
    "bei",
    "mit",
    "nach",
    "seit",
    "von",
    "vor",
    "zu",
    "aus",
    "ab",
    "während",
    "unter",
    "hinter",
}
_POSSESSIVE = "(?:[mdsk]?ein|ihr|unser|euer|eur)"
_DETERMINER = rf"{any_of(_BEFORE_EN - {'ab', 'bis', 'seit'} | _BEFORE_E)}|{_POSSESSIVE}(?:e[mnrs]?)?|jede[mn]|diese[mn]"
_FEMININE = re.compile(r".*(?:e|ung|heit|keit|schaft|ion|tät|ik|ei|erin|person|nacht|frau|stadt|mark|zahl|tür|liga)")
_NEUTER = re.compile(r".*(?:jahr|mal|kind|buch|haus|spiel|tor|chen|um|ment|kapitel|hundert|semester|quartal|auto|ei)")

_INTEGER = r"(?:[0-9]{1,3}(?:[. '][0-9]{3})+(?![0-9])|[0-9]+)"
_AMOUNT = rf"{_INTEGER}(?:,[0-9]+)?"
_START = r"(?<![0-9])(?<![0-9][.,])"
_MONTH = any_of([*_MONTHS, "Jänner"])
_DAY, _MONTH_NUMBER = r"(?:3[01]|[12][0-9]|0?[1-9])", r"(?:1[0-2]|0?[1-9])"
_WEEKDAY = any_of(_WEEKDAYS)
_CURRENCY = any_of(_CURRENCIES)
_SCALE = rf"(?: ?({any_of(_SCALES)})\b\.?)?"
_OPENERS = (
    "Der|Die|Das|Den|Dem|Ein|Eine|Er|Sie|Es|Ich|Du|Wir|Ihr|Dann|Danach|Aber|Und|Doch|Da|Am|Im|In|Was|Wer|Wie|Bitte"
)


def _pattern(abbreviations: dict[str, str]) -> str:
    """Each may also start a sentence, with a capital."""
    forms = [form for key in abbreviations for form in (key, key[0].upper() + key[1:]) if form != "Max"]
    return any_of(forms).replace(r"\ ", " ?")


# The sentence splitter's corrections. Each matches up to the start of the next word.
NOT_AN_END = re.compile(
    rf"(?<![\w.])(?:{_pattern(_LEADING)})\. |(?<![\w.'°])[^\W\d]\. (?!(?:{_OPENERS})\b)"
    rf"|\b(?:{any_of([*_BEFORE_NUMBERS, *_SHORT_MONTHS, *_WEEKDAYS])})\. (?=[0-9])|[Ss]tr\. (?=[0-9])"
    rf"|\b(?:{_pattern(_TRAILING)}|Mio|Mrd|{ROMAN})\. (?=[a-zäöü€$]|{_CURRENCY})|\b(?:Mio|Mrd)\. (?!(?:{_OPENERS})\b)"
    rf"|(?:\b(?i:{_DETERMINER}|und|oder|als|ab|bis|seit) |^)[0-9]{{1,3}}\. (?!(?:{_OPENERS})\b)"
    rf"|\b(?<![0-9]:)[0-9]{{1,2}}\. (?=[a-zäöü0-9]|{_MONTH}|{any_of(_SHORT_MONTHS)}"
    r"|Jahrhundert|Platz|Klasse|Stock|Liga)"
)
AN_END = re.compile(
    rf"\w\. (?=(?:{_OPENERS})\b)|[a-zäöüß]{{3}}\. (?=[0-9])"
    r"|[0-9]:[0-9]{1,3}\. (?=[A-ZÄÖÜ0-9])"  # a score or a time is no ordinal
)


def _words(number: int, form: str = "cardinal") -> str:
    return num2words(number, lang="de", to=form)


def _digits(digits: str) -> str:
    return " ".join(_words(int(digit)) for digit in digits)


def _integer(written: str) -> str:
    digits = re.sub("[^0-9]", "", written)
    if len(digits) > rules.MAX_CARDINAL_DIGITS or (len(digits) > 1 and digits[0] == "0"):
        return _digits(digits)
    return _words(int(digits))


def _amount(written: str, one: str = "eins") -> str:
    whole, comma, fraction = written.partition(",")
    return one if written == "1" else _integer(whole) + (f" Komma {_digits(fraction)}" if comma else "")


def _year(digits: str) -> str:
    century, year = divmod(int(digits), 100)
    return f"{_words(century)}hundert{_words(year) if year else ''}" if 11 <= century <= 19 else _integer(digits)


def _ending(match: Match, noun: str) -> str:
    """An ordinal's, from the words around it."""
    before, earlier = word_before(match), word_before(match, 2)
    if before in ("und", "oder") and earlier.endswith("ten"):
        return "en"
    if before in _BEFORE_E:
        return "en" if before.endswith("er") and earlier in _DATIVE else "e"
    if before in _BEFORE_EN or re.fullmatch(f"(?:{_POSSESSIVE}|jed|dies)e[mnrs]", before):
        return "en"
    if before.endswith("ne") or (_FEMININE.fullmatch(noun.lower()) and noun not in _MONTHS):
        return "e"
    return "es" if _NEUTER.fullmatch(noun.lower()) else "er"


def _ordinal(number: int, ending: str) -> str:
    return _words(number, "ordinal").removesuffix("e") + ending


def _ordinals(match: Match) -> str:
    """One, or several that share their ending, as in "vom 3. bis 5. Mai"."""
    ending = _ending(match, word_after(match))
    return re.sub(r"([0-9]+)\.", lambda each: _ordinal(int(each[1]), ending), match[0].replace("-", " bis "))


def _date(match: Match, day: str, month: str, year: str | None) -> str:
    return f"{_ordinal(int(day), _ending(match, ''))} {_MONTHS[int(month) - 1]} {_year(year) if year else ''}"


def _ruler(match: Match) -> str:
    before = word_before(match)
    article, ending = ("dem", "en") if before in _DATIVE else ("der", "e")
    if match[1] in ("Elisabeth", "Katharina", "Maria", "Viktoria"):
        article = "der" if before in _DATIVE else "die"
    return f"{match[1]} {article} {_ordinal(rules.roman_value(match[2]), ending).title()}"


def _time(match: Match) -> str:
    minutes = f" {_words(int(match[2]))}" if int(match[2] or 0) else ""
    return f"{_amount(str(int(match[1])), 'ein')} Uhr{minutes}"


def _scaled(amount: str, scale: str) -> str:
    name = _SCALES[scale]
    return (
        f"eine {name.removesuffix('en' if name == 'Millionen' else 'n')}"
        if amount == "1"
        else f"{_amount(amount)} {name}"
    )


def _money(amount: str, scale: str | None, currency: str) -> str:
    unit = _CURRENCIES[currency]
    whole, _, fraction = amount.partition(",")
    if scale or len(fraction) > 2:
        return f" {_scaled(amount, scale) if scale else _amount(amount)} {unit} "
    change = int(fraction.ljust(2, "0"))
    if change and not whole.strip("0"):
        return f" {_amount(str(change), 'ein')} {_CHANGE.get(unit, 'Cent')} "
    return f" {_amount(whole, 'eine' if unit == 'Mark' else 'ein')} {unit} {_words(change) if change else ''} "


def _measure(units: Units, match: Match) -> str:
    whole, _, fraction = match[1].partition(",")
    name = units.name(match[2], plural_amount(re.sub("[^0-9]", "", whole), fraction))
    feminine = _FEMININE_UNITS.fullmatch(name.split()[min(1, name.count(" "))])
    return name.format(_amount(match[1], _one(word_before(match), bool(feminine))))


def _one(before: str, feminine: bool) -> str:
    if before in ("mit", "nach", "seit", "von", "vor", "zu", "aus", "bei", "in"):
        return "einer" if feminine else "einem"
    return "eine" if feminine else "ein"


def _dialled(match: Match) -> str:
    return ", ".join(map(_digits, re.findall("[0-9]+", match[0])))


def _pair(match: Match) -> str:
    """A range rises, unless it is of hours. Any other pair is a score."""
    if int(match[1]) < int(match[3]) or word_after(match) == "Uhr" or word_before(match) == "minus":
        return f"{match[1]} bis {match[3]}"
    return match[0] if match[2] else f"{match[1]} zu {match[3]}"


def _decimal(match: Match) -> str:
    return match[0] if word_before(match) in _NUMBERED else match[0].replace(".", ",")


def _fraction(match: Match) -> str:
    whole, above, below = match[1], int(match[2]), int(match[3])
    if not 0 < above < below or (below > 10 and below != 100):
        return f"{whole or ''} {match[2]} {match[3]}"
    if below == 2 and not whole and (noun := word_after(match)).istitle():
        return (
            "eine halbe"
            if _FEMININE.fullmatch(noun.lower())
            else f"ein halbe{'s' if _NEUTER.fullmatch(noun.lower()) else 'r'}"
        )
    if below == 2:
        return f"{_amount(whole, 'ein')}einhalb" if whole else "ein halb"
    return f"{_amount(whole, 'ein') if whole else ''} {_amount(str(above), 'ein')} {_ordinal(below, 'el').title()}"


def _number(match: Match) -> str:
    before, after = word_before(match), word_after(match)
    if match[0] == "1" and after.istitle() and before not in ("nummer", "seite", "kapitel", "platz", "absatz"):
        return _one(before, bool(_FEMININE.fullmatch(after.lower())) and after not in ("Ei", "Megabyte", "Gigabyte"))
    if re.fullmatch("1[1-9][0-9]{2}", match[0]):
        dated = before in ("jahr", "jahre", "jahres", "seit", "anno", *map(str.lower, _MONTHS))
        if dated or not after.istitle():
            return _year(match[0])
    return _amount(match[0])


def _expansion(abbreviations: dict[str, str], ending: str) -> Rule:
    words = {key.replace(" ", "").lower(): said for key, said in abbreviations.items()}
    return rf"(?<![\w.])({_pattern(abbreviations)}){ending}", lambda m: words[m[1].replace(" ", "").lower()] + " "


_WORD_RULES: list[Rule] = [
    (rules.ADDRESS, lambda match: rules.say_address(match[0], _ADDRESS_SIGNS)),
    (rf"\b({_WEEKDAY})\.? ?(?:-|bis) ?({_WEEKDAY})\b{MAYBE_DOT}", lambda m: f"{_WEEKDAYS[m[1]]} bis {_WEEKDAYS[m[2]]}"),
    (rf"\b({_WEEKDAY})\.(?=,? [0-9])", lambda match: _WEEKDAYS[match[1]]),
    _expansion(_LEADING, DOT),
    _expansion(_TRAILING, rf"\b{MAYBE_DOT}"),
    _expansion(_BEFORE_NUMBERS, r"\.(?= ?[0-9])"),
    (rf"(?<=[a-zäöü])str{DOT}", "straße"),
    (rf"(?<=[0-9]\. )({any_of(_SHORT_MONTHS)})\b{MAYBE_DOT}", lambda match: _SHORT_MONTHS[match[1]]),
    (
        rf"\b((?i:Kapitel|Teil|Band|Buch|Akt)) ({ROMAN})\b",
        lambda match: f"{match[1]} {_words(rules.roman_value(match[2]))}",
    ),
    (rf"\b(?!(?:{_OPENERS}|Des)\b)([A-ZÄÖÜ][a-zäöüß]+) (?![VX]\. [A-Z])({ROMAN}){DOT}", _ruler),
    (rf"\b(?=[IVX]{{2}})({ROMAN})\b", lambda match: str(rules.roman_value(match[1]))),
]


@cache
def _number_rules() -> list[Rule]:
    units = units_of("de")
    assert units is not None
    return [
        ("[¼-¾⅐-⅞]", rules.open_fraction),
        (rf"\b({_DAY})/({_MONTH_NUMBER})/([12][0-9]{{3}})\b", r"\1.\2.\3"),
        (r"\b([12][0-9]{3})-(0[1-9]|1[0-2])-(3[01]|[12][0-9]|0[1-9])\b", lambda m: _date(m, m[3], m[2], m[1])),
        (
            rf"{_START}({_DAY})\. ?({_MONTH_NUMBER})"
            rf"(?:\.(?: ?([12][0-9]{{3}})|([0-9]{{2}}))\b(?!\.[0-9])|{DOT}(?!\.?[0-9]))",
            lambda match: _date(match, match[1], match[2], match[3] or match[4]),
        ),
        (rules.PHONE, lambda match: f"plus {_dialled(match)}"),
        (r"\b((?i:notruf|rufe?|wähle|(?:rufen|wählen) Sie)(?: die)? )(11[02])\b", lambda m: m[1] + _digits(m[2])),
        (r"([<>~≈±]) ?(?=[-€$£]?[0-9])", lambda match: f" {_COMPARISONS[match[1]]} "),
        (r"(?<![\w.,%)])-(?=[€$£]?[0-9])", "minus "),
        (rules.PAIR, _pair),
        (r"(?<=[0-9]), ?-+", ""),
        (r"\b0[0-9]{2,5}[ /-][0-9][0-9 -]{2,20}[0-9]\b", _dialled),
        (r"(?<![\w-])([0-9][0-9.,:]{0,20}(?<!\.))-(?=[0-9][0-9.,:]{0,20}(?![0-9.,:]*-))", r"\1 bis "),
        (rf"{_START}(2[0-4]|[01]?[0-9])(?:[:.]([0-5][0-9]))?(?::[0-5][0-9])? ?Uhr\b", _time),
        (rf"{_START}(2[0-4]|[01]?[0-9]):([0-5][0-9])(?::[0-5][0-9])?(?![0-9])(?: ?h\b)?", _time),
        (r"(?<=[0-9]):(?=[0-9])", " zu "),
        (r"(?<![\w.,])(?:0\.[0-9]+|[0-9]+\.(?![0-9]{3}\b)[0-9]+)(?![0-9]|[.,][0-9])", _decimal),
        (rf"{_START}({_AMOUNT}){_SCALE} ?({_CURRENCY})(?![^\W\d])", lambda match: _money(*match.groups())),
        (rf"([€$£]|\b(?:EUR|CHF|USD)) ?({_AMOUNT}){_SCALE}", lambda match: _money(match[2], match[3], match[1])),
        (
            rf"{_START}({_AMOUNT}) ?({units.currency_pattern})(?!\w)",
            lambda match: (
                f"{_amount(match[1], 'ein')} {units.currency(match[2], plural_amount('1' if match[1] == '1' else '2'))}"
            ),
        ),
        (rf"{_START}({_AMOUNT}) ?({any_of(_SCALES)})\b{MAYBE_DOT}", lambda match: _scaled(match[1], match[2])),
        (
            rf"{_START}[0-9]{{1,3}}\.(?:(?:-| bis | und | oder |, )[0-9]{{1,3}}\.){{0,8}}"
            r"(?= ?[^\W\d]| [0-9]{1,2}\.|,)",
            _ordinals,
        ),
        (
            rf"\b((?i:am|vom|zum|den|dem) )([0-9]{{1,2}})(?=\.{rules.SENTENCE_END})",
            lambda m: m[1] + _ordinal(int(m[2]), "en"),
        ),
        (
            rf"{_START}(?<!/)([0-9]/[0-9]) ?({units.pattern})",
            lambda match: units.name(match[2], plural_amount("1")).format(match[1]),
        ),
        (rf"{_START}(?<!/)(?:([0-9]+) +)?([0-9]{{1,3}})[/⁄]([0-9]{{1,3}})(?![0-9/])", _fraction),
        (rf"{_START}(?<![^\W\d])({_AMOUNT}) ?({units.pattern})(?:\.(?= [a-zäöü]))?", lambda m: _measure(units, m)),
        (r"\b(1[1-9][0-9]0|20[0-9]0|[1-9]0)(er\w*)", lambda match: _year(match[1]) + match[2]),
        (
            rf"{_START}({_INTEGER})(?:x\b|-?(mal|fach\w*|jährig\w*|tägig\w*|stündig\w*))",
            lambda m: _amount(m[1], "ein") + (m[2] or "mal"),
        ),
        (r"(?<=[0-9]) ?[x*] ?(?=[0-9])", " mal "),
        (r"(?<=[^\W\d])(?=[0-9])|(?<=[0-9])(?=[^\W\d])", " "),
        (
            rf"{_START}(?![0-9]{{1,3}}(?:\.[0-9]{{3}})+(?![0-9]|\.[0-9]))[0-9]+(?:\.[0-9]+)+",
            lambda match: " Punkt ".join(map(_integer, match[0].split("."))),
        ),
        (_AMOUNT, _number),
    ]


_LAST_RULES: list[Rule] = [
    (rf"(?<![\w.])(?:[^\W\d]\.)+[^\W\d]\b{MAYBE_DOT}|\be\. V\b{MAYBE_DOT}", lambda match: spelt(match[0])),
    (rf"(?<![\w'{rules.INNER_DOT}])([A-ZÄÖÜ])\.(?= [A-ZÄÖÜ])", r"\1"),
    (rf"\b(?:{_INITIALISMS}|GmbH|Pkw|Lkw|Kfz|[B-DF-HJ-NP-TV-XZ]{{2,6}})\b", lambda match: spelt(match[0])),
    (r"(?<=\w)/(?=\w)", " "),
    (rf" ?([{''.join(_SIGNS)}])", lambda match: f" {_SIGNS[match[1]]} "),
]


def expand_german(sentence: str) -> str:
    text = rules.apply(_WORD_RULES, sentence)
    if re.search("[0-9¼-¾⅐-⅞]", text):
        text = rules.apply(_number_rules(), text)
    return rules.apply(_LAST_RULES, text)
