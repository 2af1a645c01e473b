"""From predictions to metrics, positions and returns. Runs on workers."""
