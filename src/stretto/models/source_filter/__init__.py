"""Text to samples, by way of pitch, voicing and a spectral envelope."""
