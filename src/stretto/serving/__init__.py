"""Voices behind OpenAI's speech API and the Wyoming protocol. It needs the `serve` extra."""
