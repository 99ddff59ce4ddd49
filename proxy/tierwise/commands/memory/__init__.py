"""The work behind `tierwise memory`."""
