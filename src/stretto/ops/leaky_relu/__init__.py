"""MelGAN's leaky ReLU, alone or with reflection padding."""
