"""From signals to positions, holdings and returns."""
