"""Tacotron2 (Shen et al., 2018)."""
