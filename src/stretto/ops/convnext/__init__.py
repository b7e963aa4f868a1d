"""A stack of ConvNeXt blocks (Liu et al., 2022), over sequences (batch, length, channels)."""
