"""The steps of a run, and what it saves."""
