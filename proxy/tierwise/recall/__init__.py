"""Search of a conversation's own history, and the sub-agent that uses it."""
