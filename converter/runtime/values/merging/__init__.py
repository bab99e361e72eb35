"""Makes one value of those that a place has on several paths."""
