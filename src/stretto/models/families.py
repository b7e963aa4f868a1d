"""The one table of model families. A checkpoint stores its family's name."""

from stretto.models.base import Model
from stretto.models.glow_tts.model import GlowTts
from stretto.models.mb_melgan.model import MbMelGan
from stretto.models.source_filter.model import SourceFilter
from stretto.models.source_filter_vocoder.model import SourceFilterVocoder
from stretto.models.tacotron.model import Tacotron
from stretto.models.tacotron2.model import Tacotron2

FAMILIES: dict[str, type[Model]] = {
    "glow-tts": GlowTts,
    "tacotron2": Tacotron2,
    "tacotron": Tacotron,
    "mb-melgan": MbMelGan,
    "source-filter": SourceFilter,
    "source-filter-vocoder": SourceFilterVocoder,
}
DEFAULT_FAMILY = "glow-tts"


def names(takes: str, gives: str) -> str:
    """The families of one kind, for a message."""
    return " or ".join(name for name, model in FAMILIES.items() if (model.takes, model.gives) == (takes, gives))
