"""What can be proved of a loop, and how it should therefore run."""
