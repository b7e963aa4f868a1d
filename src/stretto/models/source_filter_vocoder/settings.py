from pydantic import Field

from stretto.models.sizes import Depth, Width
from stretto.models.synthesiser.settings import SynthesiserSettings


class SourceFilterVocoderSettings(SynthesiserSettings):
    analyser_size: Width = Field(384, description="Width of the network that finds pitch and envelope in the mels.")
    analyser_layers: Depth = Field(6, description="Its blocks.")
