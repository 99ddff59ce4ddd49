"""Work beside the requests: background jobs, and calls of our own to a model."""
