"""Everything that must never be evicted: messages, conversations and the views that were sent."""
