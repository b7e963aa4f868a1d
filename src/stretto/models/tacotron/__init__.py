"""Tacotron (Wang et al., 2017)."""
