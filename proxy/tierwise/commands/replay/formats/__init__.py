"""One reader for each kind of log. Each turns records into recordings."""
