"""Cutting long recordings into a dataset."""
