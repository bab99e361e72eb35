"""The functions of JAX, and of the libraries built on it, that the runtime treats specially."""

from converter.runtime.library.calling.framework_calls import VOCABULARIES, Vocabulary

_TRANSFORMATIONS = frozenset("""
    apply_along_axis associative_scan checkpoint cond eval_shape filter_checkpoint filter_grad
    filter_jacfwd filter_jacrev filter_jit filter_jvp filter_pmap filter_value_and_grad filter_vjp
    filter_vmap fori_loop grad hessian jacfwd jacobian jacrev jit jvp linearize make_jaxpr map pmap
    remat scan shard_map switch tree_map value_and_grad vectorize vjp vmap while_loop
""".split())  # fmt: skip
#: These do little but call the user's layers.
_CONTAINERS = ("Sequential", "Lambda", "BoundMethod", "_ModuleMeta")
_CALLS = frozenset(f"{name}.__call__" for name in _CONTAINERS)

_LAYERS = Vocabulary(_TRANSFORMATIONS, is_converted=lambda f: f.__code__.co_qualname in _CALLS)
VOCABULARIES.update(dict.fromkeys(("jax", "jaxlib", "optax"), Vocabulary(_TRANSFORMATIONS)))
VOCABULARIES.update(equinox=_LAYERS, flax=_LAYERS)
