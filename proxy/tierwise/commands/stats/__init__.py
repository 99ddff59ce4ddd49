"""`tierwise stats`: what a period saved, and whether anything got worse."""
