"""A voice's language as Piper and Home Assistant name it, which is always with a region."""

import re

from babel.core import get_global

from stretto.text.languages import UNDETERMINED, base_code, language_of
from stretto.text.settings import TextSettings

# Where Piper's own voices, or the accent of espeak-ng's voice, are not of the region that Unicode finds likeliest.
_USUAL_REGIONS = {"ar": "JO"}
_ACCENTS = {"en": "GB", "es-419": "MX", "pt": "PT"}
_PIPERS_CODES = {"nb": "no"}


def locale_of(settings: TextSettings, name: str = "") -> str:
    """Such as "de_DE", or "" if the language is unknown. A `name` such as "de_AT-mine-medium" chooses the region."""
    if (language := language_of(settings)) in ("", UNDETERMINED):
        return ""
    voice = settings.phonemes.lower().rpartition("/")[2].partition("+")[0]
    named = [*re.findall(r"^[a-z]{2,3}_[A-Z]{2}(?![A-Za-z])", name), settings.language, voice]
    regions = [
        part.upper()
        for each in named
        if base_code(each) == language
        for part in re.split("[-_]", each)[1:]
        if len(part) == 2 and part.isalpha()
    ]
    accent = _ACCENTS.get(voice) if base_code(voice) == language else None
    likely = get_global("likely_subtags").get(language, "").rpartition("_")[2]
    region = next(filter(None, [*regions, accent, _USUAL_REGIONS.get(language), likely]), "")
    return "_".join(filter(None, [_PIPERS_CODES.get(language, language), region]))
