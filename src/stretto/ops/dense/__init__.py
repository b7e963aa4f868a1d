"""Linear layers whose three matrix products run on the CPU's fastest library."""
