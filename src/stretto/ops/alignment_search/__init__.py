"""Monotonic alignment search (Kim et al., 2020): the best path that gives every token, in order, at least one frame."""
