"""From folds and candidates to scores, and from chosen cells to predictions."""
