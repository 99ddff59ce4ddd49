"""The operator's search for words in the whole archive. Begin with `searching.py`."""
