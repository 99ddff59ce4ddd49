"""Plain data and JSON, which every other folder builds on."""
