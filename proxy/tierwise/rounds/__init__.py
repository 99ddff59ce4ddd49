"""Answering the calls that the model makes to our tools, out of the client's sight."""
