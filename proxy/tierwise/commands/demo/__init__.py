"""A generated coding conversation, played through the real proxy to the simulator."""
