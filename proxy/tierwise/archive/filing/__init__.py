"""Finds the stored request that a new one goes on from, and so its conversation. Begin with `entries.find`.

A client needn't name its conversation, so we go by its messages. These words are used throughout:

- A branch is the new request's history, with a node in the tree for each message.
- A trail is the hash of a message and all before it. It is that message's node too, unless the branch has a place.
- A place says how a branch lies in the tree: under a root of its own, or with a gap where messages were dropped.
- A persona is the hashes of a request's system text and session, which tell people apart who send the same messages.
- A family is the stored requests under one root, which we take for one person's.
- An echo is an answer that the client has sent back as a part of its history.
- An ending is the hash of a request's last two messages, by which a sliding window is recognised.
- `whole` is the longest stored request that the branch repeats in full.
"""
