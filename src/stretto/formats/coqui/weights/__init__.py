"""Coqui's checkpoints as the weights of Stretto's models."""
