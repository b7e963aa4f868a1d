"""From the user's request to a run that is ready for its first step."""
