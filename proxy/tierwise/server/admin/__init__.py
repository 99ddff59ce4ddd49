"""The routes under /_tierwise/, for the operator."""
