"""From folds and candidates to scored forecasts."""
