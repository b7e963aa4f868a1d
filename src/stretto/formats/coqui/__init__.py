"""Configs of Coqui TTS, and of Mozilla TTS, which it grew from."""
