"""What stories write for sounds that are no words: hushing, humming, stammering and drawn-out vowels."""

import re

import regex

from stretto.text.ipa import hide

# espeak-ng would spell these out. Each is written with any number of its last letter.
_SOUNDS = {
    "s{1,9}h{2,20}|Sh|sh(?=[!,])": "ʃː",
    "ps{1,20}t": "psːt",
    "h{1,9}m{1,20}": "hˈəm",
    "m{3,20}|(?<![0-9] )Mm(?=[,.!?])": "ˈəmː",
    "m{1,9}-?hm{1,9}": "əmhˈəm",
    "br{2,20}": "bˈɜː",
    "gr{2,20}": "ɡˈɜː",
    "aw{2,20}": "ˈɔː",
    "z{3,20}": "zː",
    "pf{1,9}t|pf{2,9}": "pfːt",
}
_NOISE = re.compile(r"(?<![\w'-])(?:" + "|".join(f"((?i:{each}))" for each in _SOUNDS) + r")(?![\w'-])")
_INITIALISMS = ("SH", "sh", "HM", "MM", "mm", "PFT", "PST")
_STAMMER = regex.compile(
    r"(?<![\w'-])(?i:(\p{L}|[cstwp]h|[bcfgp][lr]|s[ptk]|[dt]r)-(?:\1-){0,5}(?=\1\p{L}))(?=\p{L}+?(?<=\p{Ll}))"
)
_NAMED_BY_LETTER = re.compile(
    "(?i)t-t(?:est|op)|s-shape|b-b(?:oy|all)|c-c(?:lamp|lass)|f-factor|p-p|e-e|g-g(?:rade|roup)|d-d(?:ay|im)"
)
_DRAWN_OUT = re.compile(r"\b[A-Za-z]?[a-z']*?([a-z])\1\1[a-z]*")
_DOUBLED_AT_THE_END = ("too", "see", "woo", "boo", "yahoo", "free", "whee", "well", "all", "hmm", "ahh", "brr", "shh")


def _noise(match: re.Match[str]) -> str:
    is_hush = match[0] == "sh" and match.string.startswith(("!", ","), match.end())
    if match[0] in _INITIALISMS and not is_hush:
        return match[0]
    return hide(list(_SOUNDS.values())[(match.lastindex or 1) - 1])


def _stammer(english: bool, match: regex.Match[str]) -> str:
    word = match.string[match.end() : match.end() + 3].lower()
    is_compound = not english and match.string[match.end()].isupper()
    if is_compound or _NAMED_BY_LETTER.match(match.string, match.start()):
        return match[0]
    if not english or word[0] in "aeiou":
        return ""
    sound = "s" if re.match("c[eiy]", word) else "n" if word.startswith("kn") else match[1].lower().replace("wh", "w")
    return f"{sound}uh-" * match[0].count("-")


def _shortened(match: re.Match[str]) -> str:
    doubled = re.sub(r"([a-z])\1{2,}", r"\1\1", match[0])
    if doubled.lower() in _DOUBLED_AT_THE_END or not re.search("[aeiouyAEIOUY]", doubled) or set(doubled) <= set("ivx"):
        return match[0]
    return re.sub(r"([a-z])\1{2,}(?=([a-z]?))", lambda run: run[1] * (1 + (run[1] in "eo" and bool(run[2]))), match[0])


def say_noises(sentence: str, language: str, phonemes: bool) -> str:
    english = language == "en"
    if "-" in sentence:
        sentence = _STAMMER.sub(lambda match: _stammer(english, match), sentence)
    if phonemes:
        sentence = _NOISE.sub(_noise, sentence)
    return _DRAWN_OUT.sub(_shortened, sentence) if english and re.search(r"([a-z])\1\1", sentence) else sentence
