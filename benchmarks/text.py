"""Whether reading a text takes time in proportion to its length: `python -m benchmarks.text [CHARACTERS]`.

It exits with 1 if not. It counts this process's CPU time, so espeak-ng's own is left out.
"""

import logging
import sys
import time
from contextlib import suppress

from stretto import InputError
from stretto.text.reading import read_as_it_comes, read_sentences
from stretto.text.sentences import MAX_TEXT_CHARACTERS
from stretto.text.settings import TextSettings

UNITS = ["Dr. Lee paid $5 at 3 p.m. Was it so? ", "1,", "a.", "A. ", '"', "(a ", "\n ", "AB ", "山。", "a-"]
UNITS += ["1 ", "[a", "*a ", "<a ", "- a\n", "| ", "[[ə", "1 km/", "close ", "aaa", "a, who "]
VOICES = {
    "English": TextSettings(),
    "German": TextSettings(language="de"),
    "Russian": TextSettings(language="ru"),
    "French": TextSettings(language="fr"),
    "a large lexicon": TextSettings(lexicon=tuple(f"word{number} = term" for number in range(5000))),
}
LONG = int(sys.argv[1]) if sys.argv[1:] else MAX_TEXT_CHARACTERS
SHORT = LONG // 4
GROWTH = 2.0  # in the time for each character, where a quadratic step would give 4
NOISE_SECONDS = 0.05
STREAMED = "English, streamed"  # in pieces of four characters, as a language model writes


def seconds(unit, length, settings, streamed=False):
    text, start = (unit * length)[:length], time.process_time()
    with suppress(InputError):
        if streamed:
            list(read_as_it_comes((text[at : at + 4] for at in range(0, length, 4)), settings, quoting=False))
        else:
            read_sentences(text, settings)
    return time.process_time() - start


def main():
    logging.disable(logging.WARNING)
    missed = False
    for name, settings in (VOICES | {STREAMED: TextSettings()}).items():
        seconds(UNITS[0], 100, settings)  # compiles the rules
        for unit in UNITS:
            short, long = (seconds(unit, length, settings, name == STREAMED) for length in (SHORT, LONG))
            grew = long > GROWTH * short * LONG / SHORT + NOISE_SECONDS
            missed |= grew
            print(f"{name:20}{unit[:12]!r:16}{short:6.2f} s{long:6.2f} s{'  not linear' if grew else ''}", flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
