from dataclasses import dataclass


@dataclass(frozen=True)
class CouplingOptions:
    channels: int
    size: int
    layers: int
    kernel: int  # odd
    dilation: int
    dropout: float
    sigmoid_scale: bool
    speaker_size: int = 0
