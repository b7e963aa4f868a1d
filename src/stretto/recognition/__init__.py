"""Hearing the words in speech, and comparing them with a text."""
