"""Which of a trained voice's weights make it a new speaker's, and which should keep what they know.

A minute of speech holds about 700 sounds. Weights that read the text would learn those by heart, and then misread
others. The biases and the norms' gains act alike on every sound, so they can take on the speaker freely.
"""

from stretto.training.recipe import Freedom

_SHARED_BY_ALL_SOUNDS = Freedom(rate=5.0, pull=1 / 16)
_BY_MODULE = {
    **dict.fromkeys(("place", "encoder", "prosody_input", "prosody"), Freedom(pull=8.0)),
    **dict.fromkeys(("to_means", "to_prosody", "to_tracks"), Freedom(pull=1 / 4)),
    "synthesiser": Freedom(pull=1 / 2),
}


def freedom(name: str) -> Freedom:
    if name.endswith((".bias", "norm.weight", "speakers.weight")):
        return _SHARED_BY_ALL_SOUNDS
    return _BY_MODULE.get(name.partition(".")[0], Freedom())
