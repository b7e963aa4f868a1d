"""`stretto studio`: a local page on which to record, correct, train and listen."""

FOLDER, PORT = "voices", 7341
