"""From a function to its converted form, and the choice of callees."""
