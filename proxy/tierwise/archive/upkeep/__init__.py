"""Erasing, pruning, verifying, backing up, moving and encrypting an archive."""
