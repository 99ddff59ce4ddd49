"""Everything that must never be evicted: messages, conversations and the views that were sent.

`opening.py` opens an archive, and `schema.py` has its tables. A live request goes through `store.py`, and whatever
reads the archive back goes through `browse.py`. Each folder says in its first line what it is for.
"""
