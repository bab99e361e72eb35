"""Pure routines that are not staged. The compiled program calls them on the host."""
