"""Whether reading a text takes time in proportion to its length: `python -m benchmarks.text`. Exits with 1 if not.

It counts this process's CPU time, so espeak-ng's own is left out.
"""

import logging
import sys
import time
from contextlib import suppress

from stretto import InputError
from stretto.text.reading import read_sentences
from stretto.text.sentences import MAX_TEXT_CHARACTERS
from stretto.text.settings import TextSettings

UNITS = ["Dr. Lee paid $5 at 3 p.m. Was it so? ", "1,", "a.", "A. ", '"', "(a ", "\n ", "AB ", "山。", "a-"]
VOICES = {
    "English": TextSettings(),
    "German": TextSettings(language="de"),
    "French": TextSettings(language="fr"),
    "a large lexicon": TextSettings(lexicon=tuple(f"word{number} = term" for number in range(5000))),
    "v1": TextSettings(reading="v1"),
}
SHORT = MAX_TEXT_CHARACTERS // 4
GROWTH = 2.0  # in the time for each character, where a quadratic step would give 4
NOISE_SECONDS = 0.05


def seconds(unit, length, settings):
    text, start = (unit * length)[:length], time.process_time()
    with suppress(InputError):
        read_sentences(text, settings)
    return time.process_time() - start


def main():
    logging.disable(logging.WARNING)
    missed = False
    for name, settings in VOICES.items():
        seconds(UNITS[0], 100, settings)  # compiles the rules
        for unit in UNITS:
            short, long = seconds(unit, SHORT, settings), seconds(unit, MAX_TEXT_CHARACTERS, settings)
            grew = long > GROWTH * short * MAX_TEXT_CHARACTERS / SHORT + NOISE_SECONDS
            missed |= grew
            print(f"{name:16}{unit[:12]!r:16}{short:6.2f} s{long:6.2f} s{'  not linear' if grew else ''}", flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
