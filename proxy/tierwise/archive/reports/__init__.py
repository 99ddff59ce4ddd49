"""Adds up what the archived requests cost and saved, and compares the two sides of a holdout."""
