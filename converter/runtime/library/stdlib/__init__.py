"""The builtins and `math`."""
