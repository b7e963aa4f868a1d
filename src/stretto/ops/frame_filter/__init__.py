"""Filtering pulses and noise with filters that change from frame to frame."""
