"""What the server tells of a request. Its headers, metrics, line in the log and spans all come from one record."""
