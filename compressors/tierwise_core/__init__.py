"""What to send in place of a long history. Pure: no I/O, no clock, no network."""
