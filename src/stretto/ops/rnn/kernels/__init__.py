"""LSTMs and GRUs in Triton."""
