"""From a language's ordinary code to the settings that read it."""

import re

from stretto.display import excerpt
from stretto.errors import InputError
from stretto.text.espeak import _espeak
from stretto.text.languages import base_code, voice_for

# espeak-ng has voices for these, but cannot read their ordinary spelling.
_ON_CHARACTERS = {"he", "ja", "th"}


def _voices() -> dict[str, str]:
    """Each voice's name, by that name, its file's, and the other codes that it serves."""
    rows = [line.split(None, 5) for line in _espeak(["--voices"]).stdout.lower().splitlines()[1:]]
    others = {code: row[1] for row in rows for code in re.findall(r"\((\S+) ", "".join(row[5:]))}
    return others | {name: row[1] for row in rows for name in (row[4], row[1])}


def settings_for(language: str) -> dict[str, str]:
    """`language` is a code such as "pt_BR", or an espeak-ng voice."""
    code, plus, variant = language.strip().lower().replace("_", "-").partition("+")
    if (base := base_code(code)) in _ON_CHARACTERS:
        return {"text.phonemes": "", "text.language": base}
    voices = _voices()
    voice = (voices.get(code) if code != base else "") or voice_for(base) or voices.get(base)
    if not voice:
        raise InputError(
            f"{excerpt(language)}: is no language that espeak-ng reads. Give a code such as de or pt-BR, or a voice"
            " that 'espeak-ng --voices' lists. To train on characters, use --set text.phonemes= with --set"
            " text.language=CODE."
        )
    region = re.fullmatch(r"[a-z]+-([a-z]{2})", code)
    return {"text.phonemes": voice + plus + variant, "text.language": f"{base}-{region[1].upper()}" if region else base}
