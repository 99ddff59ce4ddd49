"""Real clients, each doing a long task through `tierwise run` against the simulated provider."""
