"""The way back to what was shortened: our tools, and what they return."""
