"""Python's operators, builtins and libraries on staged values."""
