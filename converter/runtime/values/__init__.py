"""The kinds of staged value, and how the values of several paths merge."""
