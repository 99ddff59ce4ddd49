"""Loads what a request needs, has the planner decide, and stores the result. It knows no HTTP."""
