"""A GAN's feature matching."""
