"""A convolution that filters each channel by itself."""
