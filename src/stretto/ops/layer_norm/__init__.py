"""Layer norm with the mask, dropout and ReLU or residual around it."""

EPSILON = 1e-4
