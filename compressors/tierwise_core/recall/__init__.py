"""The way back to what was shortened: our tools, what they return, and the rounds in which they run."""
