"""A generated coding session, played through the real proxy to the simulator."""
