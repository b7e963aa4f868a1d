"""Scoring how well a voice is understood, and how it sounds."""
