"""Finds the stored request that a new one goes on from, and so its conversation. Begin with `entries.find`."""
