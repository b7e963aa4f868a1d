"""The most that a dataset may hold. Each is far above real use, and is checked before the memory is spent."""

METADATA_BYTES = 200_000_000
CLIPS = 1_000_000
LINE_CHARACTERS = 100_000
COLUMNS = 200
CELLS = 20_000_000
TRANSCRIPT_CHARACTERS = 10_000
FILES_SEARCHED = 3_000_000
