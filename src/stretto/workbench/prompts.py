"""Which sentence to record next: the one with the most sounds, and pairs of sounds, that the voice still lacks."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from stretto.errors import InputError
from stretto.events import quietly
from stretto.files import read_text, write_text
from stretto.jobs.pronounce import pronounce
from stretto.text.languages import base_code, guess_language
from stretto.workbench.clips import Listing, transcript
from stretto.workbench.folder import VoiceFolder

Pool = dict[str, tuple[int, Counter[str]]]

_UNCHECKED_CHARACTERS = 20_000
_SENTENCES = Path(__file__).with_name("sentences")
_SINGLE_WEIGHT = 8  # a sound that was never heard matters more than any pair
_FIXED_COST = 40  # of a take, in symbols. Without it the shortest sentences would always win.


def built_in_languages() -> list[str]:
    return sorted(path.stem for path in _SENTENCES.glob("*.txt"))


def built_in(language: str) -> str:
    return read_text(_SENTENCES / f"{base_code(language)}.txt").replace("\n", "\n\n")


def sounds(spellings: Iterable[str]) -> Counter[str]:
    """How many of the sentences have each symbol, and each pair of them."""
    counts = Counter[str]()
    for spelling in spellings:
        symbols = re.sub("[ˈˌ ]", "", spelling)
        counts.update({*symbols, *map("".join, pairwise(symbols))})
    return counts


@lru_cache(maxsize=4)
def pool(text: str, language: str) -> Pool:
    """Each sentence as its clip would be listed, with its length and its sounds."""
    with quietly():
        sentences = pronounce(text, language=language).sentences
    return {transcript(each.text): (len(each.symbols), sounds([each.symbols])) for each in sentences}


def _language(voice: VoiceFolder, listing: Listing) -> str:
    return voice.language or guess_language(list(listing.used.values())[:200]) or "en"


def use_own_text(voice: VoiceFolder, listing: Listing, text: str) -> None:
    """An empty text goes back to the built-in sentences."""
    text = text.encode(errors="replace").decode().strip()
    if text:
        if not re.search(r"[.!?。]", text):  # a list, with a prompt on each line
            text = re.sub(r"\n+", "\n\n", text)
        pool(text, _language(voice, listing))
    write_text(voice.private / "prompts.txt", text)


def _heard(voice: VoiceFolder, listing: Listing, prompts: Pool, language: str) -> Counter[str]:
    check = voice.read("check")
    new = {text for key, text in listing.used.items() if key not in check.get("seconds", ())}
    known = [prompts[text] for text in new & prompts.keys()]
    with suppress(InputError):  # no others, or none that can be read, as the check will say
        known += pool("\n\n".join(sorted(new - prompts.keys()))[:_UNCHECKED_CHARACTERS], language).values()
    return Counter(sound for _, units in known for sound in units) + Counter(check.get("sounds", {}))


def next_prompt(voice: VoiceFolder, listing: Listing, passed: Collection[str]) -> dict[str, Any]:
    """`passed` has the prompts that were skipped."""
    path, language = voice.private / "prompts.txt", _language(voice, listing)
    own = read_text(path) if path.exists() else ""
    if not own and base_code(language) not in built_in_languages():
        raise InputError("There are no built-in sentences in this language. Choose “Use my own text”.")
    prompts = pool(own or built_in(language), language)
    recorded = prompts.keys() & listing.used.values()
    heard = _heard(voice, listing, prompts, language)

    def gain(text: str) -> float:
        length, units = prompts[text]
        worth = sum((_SINGLE_WEIGHT if len(unit) == 1 else 1) / (1 + heard[unit]) ** 2 for unit in units)
        return worth / (length + _FIXED_COST)

    left = [text for text in prompts if text not in recorded]
    singles = {unit for _, units in prompts.values() for unit in units if len(unit) == 1 and unit.isalpha()}
    return {
        "text": max([text for text in left if text not in passed] or left, key=gain, default=""),
        "language": base_code(language),
        "own": own,
        "left": len(left),
        "sounds": len(singles),
        "sounds_heard": len(singles & heard.keys()),
    }
