"""The plan for a GPU, as passes on a lowered program. Nothing makes machine code of it."""
