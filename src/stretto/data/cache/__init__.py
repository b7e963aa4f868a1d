"""Features and spellings, computed once and kept on disk."""
