"""PyTorch's operators that ask for the contents of a traced value, in forms that do not."""
