"""The parts of `tierwise run`."""
