"""What the passes and the runtime need to know about a function's code."""
