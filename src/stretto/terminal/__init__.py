"""What a job looks like in a terminal: its notes, its progress and its signals."""
