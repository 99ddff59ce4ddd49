"""What the user, the operator and the model can do to their own context."""
