"""The names of units and currencies in a language, from CLDR."""

import re
from decimal import Decimal
from functools import cache
from typing import Any

import regex
from babel import Locale, localedata
from babel.numbers import get_territory_currencies

from stretto.text.grammar import grammar_of
from stretto.text.rules import any_of, table

_UNITS = table(
    "°C=celsius, °F=fahrenheit, K=kelvin, °=degree, %=percent, ‰=permille, ppm=part-per-1e6, ppb=part-per-1e9,"
    "km=kilometer, m=meter, dm=decimeter, cm=centimeter, mm=millimeter, µm=micrometer, nm=nanometer, mi=mile, yd=yard,"
    "ft=foot, km²=square-kilometer, m²=square-meter, cm²=square-centimeter, ft²=square-foot, ha=hectare,"
    "m³=cubic-meter, cm³=cubic-centimeter, ft³=cubic-foot, l=liter, hl=hectoliter, dl=deciliter, cl=centiliter,"
    "ml=milliliter, gal=gallon, fl oz=fluid-ounce, tsp=teaspoon, tbsp=tablespoon, t=tonne, kg=kilogram, g=gram,"
    "mg=milligram, µg=microgram, lb=pound, oz=ounce, d=day, h=hour, min=minute, s=second, ms=millisecond,"
    "µs=microsecond, ns=nanosecond, km/h=kilometer-per-hour, m/s=meter-per-second, mph=mile-per-hour, kn=knot,"
    "m/s²=meter-per-square-second, Hz=hertz, kHz=kilohertz, MHz=megahertz, GHz=gigahertz, Pa=pascal, hPa=hectopascal,"
    "kPa=kilopascal, MPa=megapascal, bar=bar, mbar=millibar, atm=atmosphere, mmHg=millimeter-ofhg, inHg=inch-ofhg,"
    "psi=pound-force-per-square-inch, W=watt, mW=milliwatt, kW=kilowatt, MW=megawatt, GW=gigawatt, hp=horsepower,"
    "kWh=kilowatt-hour, J=joule, kJ=kilojoule, cal=calorie, kcal=kilocalorie, V=volt, A=ampere, mA=milliampere, Ω=ohm,"
    "Nm=newton-meter, lx=lux, lm=lumen, mol=mole, mmol/l=millimole-per-liter, mpg=mile-per-gallon, px=pixel,"
    "l/100 km=liter-per-100-kilometer, kB=kilobyte, MB=megabyte, GB=gigabyte, TB=terabyte, PB=petabyte, kbit=kilobit,"
    "Mbit=megabit, Gbit=gigabit, rev=revolution"
)
_SPELLINGS = table(
    "º=°, ° C=°C, ° F=°F, L=l, mL=ml, dL=dl, cL=cl, mmol/L=mmol/l, l/100km=l/100 km, ug=µg, mcg=µg, kph=km/h, kmh=km/h,"
    "km2=km², m2=m², cm2=cm², m3=m³, cm3=cm³, sq ft=ft², lbs=lb, sec=s, secs=s, mins=min, hr=h, hrs=h, KB=kB, kwh=kWh,"
    "KWh=kWh, KW=kW, hpa=hPa, Kg=kg, Km=km, kbps=kbit/s, Kbps=kbit/s, Mbps=Mbit/s, Gbps=Gbit/s, Mb=Mbit, Gb=Gbit,"
    "rpm=rev/min, RPM=rev/min, MPH=mph, Tbsp=tbsp, kt=kn, kts=kn, sq m=m², sq km=km², KM=km, KG=kg, kW·h=kWh, W·h=Wh"
)
# CLDR names few multiples. Each of these is a unit that it names, with another power of ten in front.
_MULTIPLES = {"Wh": ("kWh", ""), "MWh": ("kWh", "6"), "GWh": ("kWh", "9"), "mV": ("V", "-3"), "kV": ("V", "3")}
_MULTIPLES |= {"kΩ": ("Ω", "3"), "MJ": ("J", "6")}
_AMPERE_HOURS = {"Ah": "A", "mAh": "mA"}
# Straight after digits these are as likely a seat, a decade or a screen.
_AFTER_A_SPACE = ("A", "J", "K", "s", "t", "d")
_NOT_IN_ENGLISH = ("t", "d", "bar", "ha", "rev")
_CURRENCIES = table(
    "€=EUR, $=USD, US$=USD, £=GBP, ¥=JPY, ₹=INR, ₽=RUB, ₴=UAH, ₺=TRY, ₩=KRW, ₪=ILS, ₫=VND, ฿=THB, R$=BRL, zł=PLN,"
    "Kč=CZK, C$=CAD, CA$=CAD, A$=AUD, AU$=AUD"
)
_CODES = "USD EUR GBP JPY CHF CAD AUD NZD CNY INR RUB UAH TRY PLN CZK HUF SEK NOK DKK BRL MXN KRW RON"
# A sign is said without its country: by the words that these currencies' names share with a namesake's.
_NAMESAKES = table(
    "USD=CAD, CAD=USD, AUD=USD, NZD=USD, GBP=EGP, INR=PKR, RUB=BYN, SEK=DKK, DKK=SEK, NOK=SEK, CZK=DKK, CHF=DJF,"
    "MXN=ARS, ARS=MXN, COP=MXN, CLP=MXN, RON=MDL"
)
_NO_NAMESAKE = regex.compile(
    r"(?i)\b(?:z[łl]ot|hr[yi][vw]|грив|r[eé]a[il]|lir|won|forint|s[hc]?h[ei][kq])\w*?(?=sı\b|\b)"
)
_LOCAL_CURRENCIES = {"ru": {"руб": "RUB"}, "uk": {"грн": "UAH"}, "tr": {"TL": "TRY"}, "sv": {"kr": "SEK"}}
_LOCAL_CURRENCIES |= {"da": {"kr": "DKK"}, "nb": {"kr": "NOK"}, "hu": {"Ft": "HUF"}, "zh": {"¥": "CNY"}}
_LOCAL_CURRENCIES |= {"ro": {"lei": "RON"}}
_LOCAL_UNITS = {"de": table("Std=h, Min=min, Sek=s"), "nl": table("u=h"), "sv": table("tim=h"), "tr": table("sa=h")}
_LOCAL_UNITS |= {"fr": table("ko=kB, Ko=kB, Mo=MB, Go=GB, To=TB"), "pl": table("godz=h"), "cs": table("hod=h")}
_LOCAL_UNITS |= {"ru": table("°С=°C, сек=s, кВтч=kWh, кВт·ч=kWh"), "uk": table("°С=°C"), "bg": table("°С=°C")}
_WORD = regex.compile(r"[\p{L}\p{M}]+")


def locale_of(language: str, region: str) -> Locale | None:
    names = (f"{language}_{region}", language)
    return next((Locale.parse(name) for name in names if language and localedata.exists(name)), None)


def _scale_words(locale: Locale, length: str, zeros: int) -> dict[str, str]:
    """For a power of ten, by plural category."""
    patterns, power = locale.compact_decimal_formats.get(length, {}), str(10**zeros)
    named = {count: each[power].pattern for count, each in patterns.items() if power in each}
    words = {count: " ".join(_WORD.findall(name)) for count, name in named.items() if "00" not in name}
    return {count: word for count, word in words.items() if word}


def _scales(locale: Locale) -> dict[str, dict[str, str]]:
    """The words for thousands, millions and billions, by their abbreviations."""
    found = [(_scale_words(locale, "short", n).get("other"), _scale_words(locale, "long", n)) for n in (3, 6, 9)]
    return {form: long for short, long in found if short and "other" in long for form in (short, short.lower())}


class Units:
    """A name is a template, whose {0} is the amount. `pattern` and `currency_pattern` match symbols."""

    def __init__(self, locale: Locale) -> None:
        self.locale, grammar = locale, grammar_of(locale.language)
        data: Any = locale._data  # Babel has no public way to the patterns, and would put digits into them
        named = {name.partition("-")[2]: patterns for name, patterns in data["unit_patterns"].items()}
        patterns = {symbol: named[unit] for symbol, unit in _UNITS.items() if "long" in named.get(unit, {})}
        self._names: dict[str, dict[str, str]] = {symbol: dict(each["long"]) for symbol, each in patterns.items()}
        self._compounds = data["compound_unit_patterns"]
        self._add_multiples()
        for symbol, names in ({"dB": ["{0} decibel"]} | grammar.units).items():
            self._names[symbol] = {"one": names[0], "few": names[len(names) // 2], "other": names[-1]}
        # Another script has symbols of its own.
        own = {
            short.replace("{0}", "").strip(" .\xa0\u202f"): symbol
            for symbol, each in patterns.items()
            if regex.search(r"[\p{Cyrillic}\p{Greek}]", short := each["short"].get("other", ""))
        }
        self._spellings = own | _SPELLINGS | _LOCAL_UNITS.get(locale.language, {})
        self._spellings |= {symbol.replace("µ", "μ"): symbol for symbol in self._names if "µ" in symbol}
        self.pattern = self._pattern(grammar.small.split())

        self._currency_names, self._plural_names = data["currency_names"], data["currency_names_plural"]
        self._currencies = _CURRENCIES | _LOCAL_CURRENCIES.get(locale.language, {})
        for code in get_territory_currencies(locale.territory) if locale.territory else []:
            if locale.currency_symbols.get(code) == "$":
                self._currencies["$"] = code
        self.currency_pattern = any_of([*self._currencies, *_CODES.split()])
        self.scales, self.thousands = _scales(locale), set(_scale_words(locale, "long", 3).values())

    def _add_multiples(self) -> None:
        def prefix(power: str) -> str:
            return self._compounds.get(f"10p{power}", {}).get("long", {}).get("prefix", "").replace("{0}", "").lower()

        def multiple(name: str, power: str) -> str:
            def renamed(word: regex.Match[str]) -> str:
                new = prefix(power) + word[0].lower().removeprefix(prefix("3"))
                return new.capitalize() if word[0][0].isupper() else new

            return _WORD.sub(renamed, name, count=1)

        for symbol, (base, power) in _MULTIPLES.items():
            if base in self._names and len(prefix("3")) > 1:
                self._names[symbol] = {count: multiple(name, power) for count, name in self._names[base].items()}
        for symbol, base in _AMPERE_HOURS.items():
            if base in self._names and "h" in self._names:
                current = self._pick(self._names[base], Decimal(1), "").replace("{0}", "").strip()
                self._names[symbol] = {
                    n: name.replace("{0}", f"{{0}} {current}") for n, name in self._names["h"].items()
                }

    def _pattern(self, small_words: list[str]) -> str:
        symbols = {*self._names, *(each for each, to in self._spellings.items() if self._is_named(to))}
        under = any_of(symbols)
        symbols -= {"d", *(_NOT_IN_ENGLISH if self.locale.language == "en" else ())}
        spaced, words = symbols & set(_AFTER_A_SPACE), symbols & set(small_words)
        forms = [
            any_of(symbols - spaced - words),
            rf"(?<= )(?:{any_of(spaced - words) or '(?!)'})(?! [A-Z])",
            r"(?<=[0-9]{4})K|(?<=[.,][0-9])[As]" if {"K", "A", "s"} <= symbols else "",
            rf"(?:{any_of(words)})(?! \w)" if words else "",
        ]
        return rf"(?:{'|'.join(filter(None, forms))})(?:/(?:{under}))?(?![A-Za-zÀ-ɏͰ-ԯ0-9'&])"

    def _is_named(self, symbol: str) -> bool:
        return symbol in self._names or all(part in self._names for part in symbol.split("/"))

    def _pick(self, names: Any, amount: Decimal, category: str) -> str:
        return names.get(category or self.locale.plural_form(amount)) or names["other"]

    def name(self, symbol: str, amount: Decimal, category: str = "") -> str:
        """`category` overrules the amount's own plural category."""
        symbol = self._spellings.get(symbol, symbol)
        if symbol in self._names:
            name = self._pick(self._names[symbol], amount, category)
        else:
            over, _, under = symbol.rpartition("/")
            name = self.per(under).format(self.name(over, amount, category))
        return ("" if self.locale.language in ("ja", "zh") else " ").join(
            name.replace("/", " ").replace("\xad", "").split()
        )

    def per(self, symbol: str) -> str:
        symbol = self._spellings.get(symbol, symbol)
        compound = self._compounds["per"]["long"].get("compound", "{0} {1}")
        return self._names.get(symbol, {}).get("per") or compound.format("{0}", self.bare(symbol))

    def bare(self, symbol: str) -> str:
        return self.name(symbol, Decimal(1)).replace("{0}", "").strip()

    def scale(self, abbreviation: str, amount: Decimal) -> str:
        return self._pick(self.scales[abbreviation], amount, "")

    def currency(self, symbol: str, amount: Decimal, category: str = "") -> str:
        def named(code: str) -> str:
            names = {"other": self._currency_names.get(code, code)} | dict(self._plural_names.get(code, {}))
            return self._pick(names, amount, category)

        code = self._currencies.get(symbol, symbol)
        name = named(code)
        if code in _NAMESAKES and (symbol == "CHF" or not regex.match("[A-Z]+[A-Z$]$", symbol)):
            shared = [word for word in _WORD.findall(name) if word in _WORD.findall(named(_NAMESAKES[code]))]
            name = max(shared, key=len, default=name)
        elif symbol != code and (own := _NO_NAMESAKE.search(name)):
            name = own[0]
        return re.sub(r"\s*\(.*", "", name)


@cache
def units_of(language: str, region: str = "") -> Units | None:
    locale = locale_of(language, region)
    return Units(locale) if locale else None


def plural_amount(whole: str, fraction: str = "") -> Decimal:
    """As much of a number as decides its plural."""
    return Decimal(f"{'1' * (len(whole) > 9)}{whole[-9:] or 0}.{fraction[:6]}")
