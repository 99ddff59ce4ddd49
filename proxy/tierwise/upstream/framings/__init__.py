"""The ways in which hosts cut a stream into events."""
