"""Targets that look ahead."""
