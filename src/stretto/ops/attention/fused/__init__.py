"""The attention in PyTorch operations on packed rows, with a hand-written backward pass."""
