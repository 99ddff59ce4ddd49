"""What Tierwise would have saved on recorded conversations, beside the usual alternatives."""
