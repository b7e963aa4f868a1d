"""Layer norm with the mask, dropout and ReLU or residual around it."""
