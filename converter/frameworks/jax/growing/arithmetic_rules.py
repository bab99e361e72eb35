"""Rules for the primitives that compute: elementwise ones, reductions, products and sorts."""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from converter.frameworks.jax import types
from converter.frameworks.jax.growing.dimensions import is_real
from converter.frameworks.jax.growing.equations import PaddedEquation, rule
from converter.frameworks.jax.jaxprs import has_gradient

_ELEMENTWISE = """
    abs acos acosh add add_any and asin asinh atan atan2 atanh bessel_i0e bessel_i1e cbrt ceil clamp
    clz complex conj convert_element_type copy cos cosh digamma div eq eq_to erf erf_inv erfc exp
    exp2 expm1 floor ge gt igamma igamma_grad_a igammac imag integer_pow is_finite le le_to lgamma
    log log1p logistic lt lt_to max min mul name ne neg nextafter not one_minus_square or polygamma
    population_count pow pvary real reduce_precision regularized_incomplete_beta rem round rsqrt
    select_n shift_left shift_right_arithmetic shift_right_logical sign sin sinh sqrt square
    stop_gradient sub tan tanh xor zeta
"""


@rule(_ELEMENTWISE, spreads=False)
def _elementwise(step: PaddedEquation) -> Any:
    sizes, shape = step.sizes, step.result_shape

    def prepared(value: Any, own: tuple[Any, ...]) -> Any:
        if not has_gradient(value) or sum(map(sizes.are_in, own)) == sum(map(sizes.are_in, shape)):
            return value
        # The gradient of an operand that is broadcast would be summed over the padding.
        spread = lax.broadcast_in_dim(value, sizes.padded_shape(shape), range(len(own)))
        return sizes.masked(spread, shape, 1)

    return step.bind(*map(prepared, step.operands, step.shapes))


@rule("dim_as_value")
def _size(step: PaddedEquation) -> Any:
    like = types.type_of(jnp.zeros_like(0, step.equation.outvars[0].aval.dtype))
    value = step.sizes.value(step.params["dim"])
    return types.cast(value, types.type_of(0) if step.equation.outvars[0].aval.weak_type else like)


def _limits(dtype: Any) -> tuple[Any, Any]:
    if jnp.issubdtype(dtype, jnp.integer):
        return dtype.type(np.iinfo(dtype).min), dtype.type(np.iinfo(dtype).max)
    return (False, True) if dtype == jnp.bool_ else (-math.inf, math.inf)


def _neutral(name: str, dtype: Any) -> Any:
    """The value that changes nothing in this reduction."""
    if name.endswith(("max", "logsumexp", "top_k")):
        return _limits(dtype)[0]
    if name.endswith("min"):
        return _limits(dtype)[1]
    if name.endswith("and"):
        return ~dtype.type(0)
    return 1 if name.endswith("prod") else 0


# Of equal items the first is chosen, and the padding comes last.
@rule("""
    argmax argmin cumlogsumexp cummax cummin cumprod cumsum reduce_and reduce_max reduce_min
    reduce_or reduce_prod reduce_sum reduce_xor top_k
""")
def _reduction(step: PaddedEquation) -> Any:
    if step.sizes.are_in(step.params.get("k")):
        raise step.unsupported()
    return step.bind(step.masked(0, _neutral(step.name, step.operands[0].dtype)))


@rule("dot_general")
def _product(step: PaddedEquation) -> Any:
    return step.bind(step.masked(0), step.masked(1))


@rule("conv_general_dilated")
def _convolution(step: PaddedEquation) -> Any:
    params, are_in = step.params, step.sizes.are_in
    margins = [margin for pair in params["padding"] for margin in pair]
    kernel = [step.shapes[1][axis] for axis in params["dimension_numbers"].rhs_spec[2:]]
    if any(map(are_in, [*margins, *kernel, params["batch_group_count"]])):
        raise step.unsupported()
    return step.bind(step.masked(0), step.masked(1))


@rule("reduce_window_max reduce_window_min reduce_window_sum")
def _pooling(step: PaddedEquation) -> Any:
    margins = [margin for pair in step.params["padding"] for margin in pair]
    if any(map(step.sizes.are_in, [*margins, *step.params["window_dimensions"]])):
        raise step.unsupported()
    return step.bind(step.masked(0, _neutral(step.name, step.operands[0].dtype)))


@rule("sort")
def _sort(step: PaddedEquation) -> Any:
    axis, shape = step.params["dimension"], step.shapes[0]
    if not step.sizes.are_in(shape[axis]):
        return step.bind(*step.operands)
    lengths = [step.sizes.value(size) if at == axis else None for at, size in enumerate(shape)]
    is_padding = ~is_real(step.operands[0].shape, lengths)
    return step.bind(is_padding, *step.operands, num_keys=step.params["num_keys"] + 1)[1:]


@rule("cholesky")
def _cholesky(step: PaddedEquation) -> Any:
    return step.bind(_beside_identity(step))


@rule("triangular_solve")
def _triangular_solve(step: PaddedEquation) -> Any:
    return step.bind(_beside_identity(step), step.masked(1))


def _beside_identity(step: PaddedEquation) -> Any:
    """The first operand as a block-diagonal matrix, whose other block is the identity."""
    matrix, lengths = step.operands[0], step.sizes.lengths_of(step.shapes[0])
    if all(length is None for length in lengths):
        return matrix
    identity = jnp.eye(matrix.shape[-1], dtype=matrix.dtype)
    return jnp.where(is_real(matrix.shape, lengths), matrix, identity)


@rule("fft")
def _fourier(step: PaddedEquation) -> Any:
    transformed = step.shapes[0][-len(step.params["fft_lengths"]) :]
    if any(map(step.sizes.are_in, [*transformed, *step.params["fft_lengths"]])):
        raise step.unsupported()
    return step.bind(*step.operands)


@rule("random_bits random_split")
def _random(step: PaddedEquation) -> Any:
    """The partitionable generator hashes each item's flat position, whatever the total is."""
    shape = step.params["shape"]
    is_by_position = jax.config.values["jax_threefry_partitionable"] and "fry" in str(
        step.operands[0].dtype
    )
    if any(map(step.sizes.are_in, shape[1:] if is_by_position else shape)):
        raise step.unsupported()
    return step.bind(*step.operands)
