"""The model of each family. Synthesis looks here; `recipes.families` adds how each is trained."""

from stretto.models.base import Model
from stretto.models.glow_tts.model import GlowTts
from stretto.models.mb_melgan.model import MbMelGan
from stretto.models.tacotron.model import Tacotron
from stretto.models.tacotron2.model import Tacotron2

MODELS: dict[str, type[Model]] = {
    "glow-tts": GlowTts,
    "tacotron2": Tacotron2,
    "tacotron": Tacotron,
    "mb-melgan": MbMelGan,
}
