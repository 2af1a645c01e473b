"""A saved model's results after its cut-off, and the forecasts that a schedule issues."""
