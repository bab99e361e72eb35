"""The builtins and `math`, and what code prints, logs or does to the world outside."""
