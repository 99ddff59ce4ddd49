"""Memory across conversations: its store, its search, and the passes that fill it."""
