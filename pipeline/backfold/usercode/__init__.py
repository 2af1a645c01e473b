"""Imports the user's own code, finds what it needs, and pickles it."""
