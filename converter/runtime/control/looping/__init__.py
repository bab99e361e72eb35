"""`while` and `for`: staged on traced values, or rolled on Python's."""
