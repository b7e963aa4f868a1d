"""Glow's activation norm and invertible 1x1 convolution. Together they are one affine map, and run as one product."""
