"""Mels to samples: a network finds the tracks in the mels, and the source-filter synthesiser makes the sound."""
