"""The self-attention of Glow-TTS's encoder."""
