"""Ways to get the forecasts of clone-and-fit, one module each."""
