"""WaveNet's gate, tanh(a) * sigmoid(b), with dropout on a and b."""
