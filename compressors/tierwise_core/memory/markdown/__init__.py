"""Memory as Markdown: an export that people edit and that we read back, and a wiki that is only read.

In an export, what people see is a fact's latest version. A comment under it holds every version, so the difference
between the two is what was edited by hand.
"""
