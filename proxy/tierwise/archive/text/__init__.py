"""Writes stored conversations out as text: for a terminal, for an export, and for the mirror's files."""
