"""Records the PyTorch calls of a block on a tape, so that they can be made again."""
