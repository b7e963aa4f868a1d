"""IPA that people write: how it passes through the rules for words, and how it becomes a voice's own symbols."""

import re
import unicodedata

from stretto.text.rules import table

# Sounds wait in a private plane, where no rule takes them for letters or marks.
_PLANE = 0xF0000
HIDDEN = "[\U000f0001-\U000ffffc]"
_HIDDEN_RUN = re.compile(f"{HIDDEN}+")
IPA_LETTER = "[ˈˌː\u0250-\u02afæðθŋçøœᵻ]"
# As Piper takes phonemes. With neither IPA nor spaces inside the brackets, it is a wiki's link.
INLINE = re.compile(rf"\[\[(?= [a-z ]{{1,300}} \]\]|[^\[\]]{{0,300}}?{IPA_LETTER}) ?([^\[\]]{{1,300}}?) ?\]\]")
_VOWELS = "aeiouyæøœɐɑɒɔəɘɚɛɜɝɞɤɨɪɯɵɶʉʊʌʏᵻ"
_TYPED = str.maketrans(
    dict.fromkeys("'’‘ʹ", "ˈ")
    | dict.fromkeys(".·‿()\u0361\u035c\u032f\u032c", "")
    | table("g=ɡ, :=ː, ˑ=ː, ʧ=tʃ, ʤ=dʒ, ʦ=ts, ʣ=dz, ε=ɛ, ә=ə, ǝ=ə")
    | {",": "ˌ", "-": ""}
)
# From dictionaries' habits to espeak-ng's, in order.
_ENGLISH = [("[rɻ]", "ɹ"), ("ɫ", "l"), ("ʍ", "w"), ("ʰ", ""), ("ᵊ", "ə"), ("([lm])\u0329", r"ə\1"), ("ɝː?", "ɜː")]
_ENGLISH += [("e(?![ɪəː])", "ɛ"), ("ɛə", "eə"), ("(?<=[ˈˌ])([iuɑɔɜ])(?![ːɪə])", r"\1ː")]
_AMERICAN = [("əʊ", "oʊ"), ("ɒ", "ɑː"), ("(?<=[ˈˌ])(?:ɚ|[əɜ]ː?ɹ)", "ɜː"), (f"əɹ(?![ˈˌ{_VOWELS}])", "ɚ"), ("eəɹ?", "ɛɹ")]
_HABITS = {
    "en-us": _ENGLISH + _AMERICAN,
    "en": [*_ENGLISH, ("oʊ", "əʊ"), ("ɚ", "ə"), ("æ", "a")],
    "de": [("ʔ", ""), (f"[ʁʀr](?![ˈˌ{_VOWELS}])|(?<=ː)ɐ", "ɾ"), ("[ʁʀ]", "r"), ("ɐ", "ɜ"), ("ɔ[ʏɪ]", "ɔø")],
    "fr": [("[rʀ]", "ʁ")],
    "nl": [("[ʀʁɾ]", "r"), ("ɦ", "h"), ("χ", "x")],
}
_HABITS["de"] += [("aː", "ɑː"), ("([lmn])\u0329", r"ə\1")]
# What a voice that lacks a sound may say for it, the nearest first.
_NEAREST = table(
    "x=k h, χ=x k h, ç=ʃ h, ɣ=ɡ x, ʁ=ɹ r ɾ, ʀ=ʁ r ɹ, r=ɹ ɾ ʁ l, ɹ=r ɾ ʁ, ɾ=r d ɹ t, ɽ=ɾ r ɖ d, ɻ=ɹ r, ɬ=l ʃ, ɫ=l,"
    "ɭ=l, ʎ=lj j l, ɲ=nj n, ɳ=n, ŋ=n, ɱ=m, ɴ=n, ʔ=t, θ=s t f, ð=d z, β=b v, ɸ=f, ʋ=v w, w=ʋ v u, v=ʋ f b, ɥ=w j,"
    "ʍ=w, ɰ=w, ʝ=j, j=i, ʒ=ʃ z, ʃ=s, ʂ=ʃ s, ʐ=ʒ z, ɕ=ʃ s, ʑ=ʒ z, z=s, ɦ=h, ħ=h, h=x, q=k, c=k s, ɟ=ɡ d, ɡ=g k, ʈ=t,"
    "ɖ=d, b=p, y=ʏ u i, ʏ=y ʊ ɪ, ø=œ ɜ e, œ=ø ɜ ɛ, ɶ=œ a, ɨ=ɪ i, ᵻ=ɪ i, ʉ=u y, ɯ=u, ɤ=ʌ o, ɵ=ʊ o, ɘ=ə, ɪ=i, i=ɪ,"
    "ʊ=u, u=ʊ, e=ɛ, ɛ=e, ε=ɛ e, o=ɔ, ɔ=o ɑ, ɒ=ɔ ɑ o, ɑ=a ɔ, a=ɑ æ, æ=a ɛ e, ʌ=ɐ a ə, ɐ=ə a, ə=ɐ ɛ e, ɜ=ə œ ɛ e,"
    "ɝ=ɜ ə, ɚ=əɹ ə ɜ, ʲ=j, ʷ=w, \u0303=n, ˌ=ˈ, g=ɡ, ʕ=ʔ ɑ, ɞ=ɜ œ, ʦ=ts s, ʧ=tʃ ʃ, ʤ=dʒ ʒ, ʣ=dz z, ɮ=l ʒ, ɺ=ɾ l, ʟ=l,"
    "ʙ=b, ɓ=b, ɗ=d, ʄ=ɟ, ɠ=ɡ, ɢ=ɡ, ʛ=ɡ, ɧ=ʃ x, ʜ=h, ʢ=ʕ, ʡ=ʔ, ʘ=p, ǀ=t, ǁ=k, ǂ=k, ǃ=k, ⱱ=v, p=b, t=d, d=t, k=ɡ, f=v,"
    "s=z, m=n, n=m, l=ɫ ɭ"
)


def hide(sounds: str) -> str:
    return "".join(chr(_PLANE + ord(symbol)) for symbol in sounds if 0 < ord(symbol) < 0xFFFD)


def reveal(text: str, form: str = "{}") -> str:
    return _HIDDEN_RUN.sub(lambda run: form.format("".join(chr(ord(each) - _PLANE) for each in run[0])), text)


def as_espeak_writes(ipa: str, language: str, region: str) -> str:
    """A dictionary marks the stressed syllable and the breaks between syllables, and espeak-ng the stressed vowel."""
    decomposed = "".join(each if each == "ç" else unicodedata.normalize("NFD", each) for each in ipa)
    sounds = re.sub(f"([ˈˌ])([^ˈˌ {_VOWELS}]+)(?=[{_VOWELS}])", r"\2\1", decomposed.translate(_TYPED))
    if "ˈ" not in sounds:  # a word of one syllable is given without its stress
        sounds = re.sub(f"^([^ {_VOWELS}ˌ]*)(?!ə)(?=[{_VOWELS}]+[^ {_VOWELS}]*$)", r"\1ˈ", sounds)
    accent = "en-us" if language == "en" and region == "US" else language
    for habit, own in _HABITS.get(accent, []):
        sounds = re.sub(habit, own, sounds)
    return " ".join(sounds.split())


def english_s(sounds: str) -> str:
    """The ending of a plural or a possessive."""
    return "ᵻz" if sounds[-1] in "szʃʒ" else "s" if sounds[-1] in "ptkfθ" else "z"


def like_sounds(symbol: str) -> list[str]:
    return _NEAREST.get(symbol, "").split()
