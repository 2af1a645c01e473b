"""The paired difference of two finished runs, from their saved predictions."""
