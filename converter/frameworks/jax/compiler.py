"""`converter.function` on JAX: `jit`, and `jax.export` for sizes that vary."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

import jax

from converter.backends.compiler import Compiler, Flat, NeedsStaticSizes, Shapes, Unfit
from converter.frameworks.jax import threads, types, versions
from converter.frameworks.jax.checks import collecting
from converter.frameworks.jax.hosting import JaxHost, traced_afresh
from converter.frameworks.symbolic_sizes import AS_TEXT, acts_for_user, summary, watching_sizes

_WATCHED = {f"{types.DIMENSION.__qualname__}.__{name}__" for name in ("eq", "hash", "str", "repr")}
_CONFIG: Any = jax.config
_SYMBOL = re.compile(r"size\d+")
_TRACE_MARKERS = frozenset({"TraceState", "PytreeState"})


class JaxCompiler(Compiler):
    def type_attributes(self, array: Any) -> Sequence[str]:
        return ("aval.shape", "aval.dtype") if hasattr(array, "aval") else ("shape", "dtype")

    def can_compile(self, arrays: Sequence[Any]) -> bool:
        return not _CONFIG.jax_disable_jit and all(
            not types.is_dimension_type(type(array)) and all(type(n) is int for n in array.shape)
            for array in arrays
        )

    def is_reference(self, value: Any) -> bool:
        return issubclass(type(value), versions.REF)

    def is_trace_marker(self, value: Any) -> bool:
        kind = type(value)
        return kind.__name__ in _TRACE_MARKERS and kind.__module__.startswith("flax.nnx.")

    def host(self, device: str | None = None) -> JaxHost:
        return JaxHost(device)

    def compile(self, flat: Flat, shapes: Shapes, examples: Sequence[Any]) -> Flat:
        function = collecting.returning_failure(traced_afresh(flat))
        threads.require()
        is_any = any(None in shape for shape in shapes)
        run = collecting.raising(
            _AnySize(function, shapes, examples) if is_any else jax.jit(function)
        )

        def call(*arrays: Any) -> Any:
            threads.require()
            return run(*arrays)

        return call


class _AnySize:
    """One trace for many sizes.

    JAX takes two symbolic sizes to differ unless it can see that they are equal. Each such guess
    is noted, and sizes that prove one wrong are refused.
    """

    def __init__(self, flat: Callable[..., Any], shapes: Shapes, examples: Sequence[Any]) -> None:
        # Sizes that are equal now share a symbol, or the arrays could not be combined.
        self._symbols = [
            [f"size{n}" if size is None else None for size, n in zip(shape, x.shape, strict=True)]
            for shape, x in zip(shapes, examples, strict=True)
        ]
        self._context = _context(examples)
        self._nonzero: set[Any] = set()
        self._scope = jax.export.SymbolicScope()
        self._concrete: set[type] = set()
        self._require_concrete(examples)
        specs = [
            jax.ShapeDtypeStruct(
                [self._parse(s) if s else n for s, n in zip(symbols, x.shape, strict=True)],
                jax.typeof(x).dtype,
                weak_type=jax.typeof(x).weak_type,
            )
            for symbols, x in zip(self._symbols, examples, strict=True)
        ]
        try:
            self._exported = jax.export.export(jax.jit(functools.partial(self._trace, flat)))(
                *specs
            )
        except Exception as error:
            raise NeedsStaticSizes(summary(error)) from error
        self._differences = sorted(map(str, self._nonzero))
        self._run = jax.jit(self._for_sizes)

    def _parse(self, text: str) -> Any:
        return jax.export.symbolic_shape(text, scope=self._scope)[0]

    def _trace(self, flat: Callable[..., Any], *arrays: Any) -> Any:
        with watching_sizes(_WATCHED, self._misuse):
            results = flat(*arrays)
        if any(types.is_dimension_type(type(x)) for x in jax.tree.leaves(results)):
            raise NeedsStaticSizes("a size is among the results.")
        return results

    def _misuse(self, frame: FrameType, result: Any) -> str | None:
        size, is_users = frame.f_locals["self"], acts_for_user(frame.f_back, "jax")
        if frame.f_code.co_name != "__eq__":
            return AS_TEXT if is_users else None
        other = frame.f_locals["other"]
        if result is not False or size.scope is not self._scope or other is None:
            return None
        if type(other) is int or getattr(other, "scope", None) is self._scope:
            self._nonzero.add(size - other)
            return None
        return "the code compares a size with what is not an int." if is_users else None

    def _refusal_of(self, shapes: tuple[tuple[int, ...], ...]) -> str | None:
        sizes: dict[str, int] = {}
        for symbols, shape in zip(self._symbols, shapes, strict=True):
            for symbol, size in zip(symbols, shape, strict=True):
                if symbol and (not size or sizes.setdefault(symbol, size) != size):
                    return "a size is 0, or two that were equal differ."
        for difference in self._differences:
            # JAX has no public way to evaluate a size, but its parser folds constants.
            text = _SYMBOL.sub(lambda match: str(sizes[match[0]]), difference)
            if self._parse(f"max({text} + 1, 0)") == 1:  # It refuses a negative result.
                return "the code compares a size with this one."
        return None

    def _for_sizes(self, *arrays: Any) -> Any:
        """`jit` calls this once for each set of sizes and settings."""
        if _context(arrays) != self._context:
            raise Unfit("a weak type or JAX's settings have changed.")
        if refusal := self._refusal_of(tuple(array.shape for array in arrays)):
            raise Unfit(refusal)
        return self._exported.call(*arrays)

    def _require_concrete(self, arrays: Sequence[Any]) -> None:
        if any(isinstance(array, jax.core.Tracer) for array in arrays):
            raise Unfit("JAX cannot transform one.")
        self._concrete.update(map(type, arrays))

    def __call__(self, *arrays: Any) -> Any:
        if not self._concrete.issuperset(map(type, arrays)):
            self._require_concrete(arrays)
        return self._run(*arrays)


def _context(arrays: Sequence[Any]) -> Any:
    weak = [jax.typeof(array).weak_type for array in arrays]
    return weak, _CONFIG.jax_enable_x64, _CONFIG.jax_default_matmul_precision


COMPILER = JaxCompiler()
