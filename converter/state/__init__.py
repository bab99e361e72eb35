"""Where a program keeps its state, and how writes to it are found and undone."""
