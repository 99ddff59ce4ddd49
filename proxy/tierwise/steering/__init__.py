"""Summaries, commands and notes files: the parts of steering that have effects."""
