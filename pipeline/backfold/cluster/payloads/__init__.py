"""What workers are sent."""
