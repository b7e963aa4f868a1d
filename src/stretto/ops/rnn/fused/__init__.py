"""Recurrences on packed rows, with hand-written backward passes and only the recurrent product in the loop."""
