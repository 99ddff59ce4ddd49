"""Long-conversation tests: load some turns, probe with the next, and see what the proxy costs in answers."""
