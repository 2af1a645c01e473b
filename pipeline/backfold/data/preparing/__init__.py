"""Runs the user's `prepare` on rows in time order."""
