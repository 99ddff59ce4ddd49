"""Scopes, prices, metrics and local files, which every other folder builds on."""
