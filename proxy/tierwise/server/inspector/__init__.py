"""The operator's web pages: what was saved, what the model saw, and what is remembered."""
