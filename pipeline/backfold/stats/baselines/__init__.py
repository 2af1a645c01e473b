"""What the user would otherwise do: naive forecasts, and the lead over them."""
