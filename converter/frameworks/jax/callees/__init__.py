"""The callables of JAX and Flax that hold a function of the user's."""
