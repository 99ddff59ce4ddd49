"""The parts of `tierwise install`, `uninstall` and `status`."""
