"""The Tierwise proxy: everything that has effects."""
