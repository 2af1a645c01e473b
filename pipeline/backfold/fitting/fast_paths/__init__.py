"""Fast paths fit several candidates for less than clone-and-fit costs."""
