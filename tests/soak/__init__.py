"""Helpers of tests/infrastructure/test_soak.py."""
