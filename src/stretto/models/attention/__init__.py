"""What the two Tacotrons share."""
