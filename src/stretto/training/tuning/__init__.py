"""Choosing the device, precisions, implementations and batch size before the first step."""
