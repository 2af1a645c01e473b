"""From predictions to scores. Runs on workers."""
