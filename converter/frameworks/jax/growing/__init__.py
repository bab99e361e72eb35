"""Arrays of traced length, as padded arrays."""
