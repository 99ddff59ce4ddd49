"""The work of each command. Flags and printing are in `cli`."""
