"""A client's history, the view of it that we send, and the state that one request leaves for the next."""
