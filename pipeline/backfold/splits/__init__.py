"""From label intervals to folds and paths."""
