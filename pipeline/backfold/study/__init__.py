"""What the user asked for: validated and immutable."""
