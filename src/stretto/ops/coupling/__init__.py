"""Glow-TTS's affine coupling layer."""
