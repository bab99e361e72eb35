"""The versions of each framework that work, and the back end for any other. It imports none."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from converter.backends.protocol import Backend
from converter.backends.values import ArrayType
from converter.errors import StagingError


class Support(NamedTuple):
    name: str
    oldest: str
    newest_tested: str
    #: The class of the values that may be traced, as a path from the package.
    value_class: str = ""
    #: Functions, likewise, of which one gives `while_tracing` in a trace. Any may be missing.
    probes: tuple[str, ...] = ()
    while_tracing: bool = True


_JAX_PROBES = ("_src.core.trace_state_clean",)
_TORCH_PROBES = (
    "compiler.is_compiling",
    "jit.is_tracing",
    "_C._len_torch_dispatch_stack",
    "_C._are_functorch_transforms_active",
)
#: By package. The last to be loaded is asked first, and on PyTorch a Keras layer is a module too.
FRAMEWORKS = {
    "jax": Support("JAX", "0.6.2", "0.12.2", "core.Tracer", _JAX_PROBES, False),
    "torch": Support("PyTorch", "2.13", "2.14.1", "Tensor", _TORCH_PROBES),
    "tensorflow": Support("TensorFlow", "2.22", "2.22.1", "Tensor", ("executing_eagerly",), False),
    "keras": Support("Keras", "3.16", "3.16.0"),
}
OLDEST_NUMPY = "2.0"


def _found(package: str, path: str) -> Any:
    found: object = sys.modules.get(package)
    for name in path.split("."):
        found = getattr(found, name, None)
    return found


def _is_older(package: str, oldest: str) -> bool:
    versions = str(_found(package, "__version__")), oldest
    own, least = ([*map(int, re.findall(r"\d+", version))] for version in versions)
    return own < least


def is_too_old(package: str) -> bool:
    return _is_older(package, FRAMEWORKS[package].oldest)


def has_old_numpy() -> bool:
    return sys.modules.get("numpy") is not None and _is_older("numpy", OLDEST_NUMPY)


def refusal(package: str, problem: str = "") -> StagingError:
    support = FRAMEWORKS[package]
    name, oldest, newest = support.name, support.oldest, support.newest_tested
    numpy = f" with NumPy {_found('numpy', '__version__')}" if has_old_numpy() else ""
    return StagingError(
        f"converter cannot stage on {name} {_found(package, '__version__')}{numpy}"
        f"{problem and f' ({problem})'}. It works with {name} {oldest} to {newest}, and NumPy "
        f"{OLDEST_NUMPY} or later: pip install '{package}>={oldest},<={newest}' "
        f"'numpy>={OLDEST_NUMPY}'"
    )


class UnsupportedBackend(Backend):
    """Leaves plain Python and concrete arrays alone, and says what a traced value needs."""

    def __init__(self, package: str, problem: str = "") -> None:
        self._package, self._problem, self._support = package, problem, FRAMEWORKS[package]
        self.name, kind = self._support.name, _found(package, self._support.value_class)
        self.value_types = (kind,) if isinstance(kind, type) else ()
        probes = (_found(package, path) for path in self._support.probes)
        self._probes: list[Callable[[], object]] = [*filter(None, probes)]

    def is_tracing(self) -> bool:
        return any(bool(probe()) is self._support.while_tracing for probe in self._probes)

    def is_traced(self, value: Any) -> bool:
        if hasattr(type(value), "to_concrete_value"):  # Under `jax.grad` Python can know it.
            return value.to_concrete_value() is None
        return self.is_tracing()

    def type_of(self, value: Any) -> ArrayType:
        self.unsupported("type_of")

    def runs_unconverted(self, callee: Any) -> None:
        """Only a staged block asks, which would miss what one of the framework's objects writes."""
        if any(base.__module__.partition(".")[0] == self._package for base in type(callee).__mro__):
            self.unsupported("runs_unconverted")

    def unsupported(self, primitive: str) -> NoReturn:
        raise refusal(self._package, self._problem)
