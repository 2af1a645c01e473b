"""Ways to fit several candidates for less than clone-and-fit costs."""
