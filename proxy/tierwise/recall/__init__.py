"""Answering our tools, and recall for requests that have none."""
