"""Reads and writes what a conversation is stored as. Each file has one table, or a few of its columns."""
