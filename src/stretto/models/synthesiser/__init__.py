"""The waveform maker that both source-filter families share."""
