"""What an agent is doing, read from its history alone: its actions, how they ended, and what it still works from."""
