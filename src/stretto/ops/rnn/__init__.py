"""LSTMs and GRUs: a bidirectional layer for the encoders, and the recurrences that the decoders use too."""
