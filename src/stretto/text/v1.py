"""The reading "v1". It has today's words, and differs only in how they become the symbols that its weights know.

Its phonemes are as espeak-ng prints them, with no repairs, and its Korean is in syllables.
"""

import re

# The only marks that are put back among its phonemes. A full stop, comma or colon between digits belongs to the number.
MARKS = re.compile(r"((?:\s*(?:[;!?\"()\[\]¡¿]|(?<!\d)[.,:]|[.,:](?!\d)|--+|(?<!\S)-(?!\S)))+\s*)")
