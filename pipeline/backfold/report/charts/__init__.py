"""The charts, as the plain dictionaries that Plotly draws."""
