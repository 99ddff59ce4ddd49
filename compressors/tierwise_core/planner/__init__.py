"""Decides what to send. `advance` is the only maker of a `Decision`."""
