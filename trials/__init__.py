"""Optional trials of Tierwise against real programs. See docs/performance.md."""
