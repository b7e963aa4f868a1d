"""Which of a trained voice's weights make it a new speaker's, and which should keep what they know.

A minute of speech holds about 700 sounds. The weights that read the text would learn those by heart, and then misread
others. The biases and the norms' gains act alike on every sound, so they can take on the speaker freely.
"""

from stretto.training.recipe import Freedom

_ALIKE_FOR_ALL_SOUNDS = (".bias", "norm.weight", "speakers.weight")
_READING = ("place", "encoder", "prosody_input", "prosody")
_SOUNDING = ("to_means", "to_prosody", "to_tracks", "synthesiser")


def freedom(text_pull: float, name: str) -> Freedom:
    module = name.partition(".")[0]
    if name.endswith(_ALIKE_FOR_ALL_SOUNDS):
        return Freedom(rate=5.0, pull=1 / 16)
    return Freedom(pull=text_pull if module in _READING else 1 / 4 if module in _SOUNDING else 1.0)
