"""State that lives outside Python's containers: iterators, random generators and buffers."""

from __future__ import annotations

import array
import contextlib
import contextvars
import copy
import io
import itertools
import operator
import pickle
import random
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping
from types import GeneratorType
from typing import Any

from converter.python import stack
from converter.state.places import Opaque

_ONCE = "A staged block's Python runs once, while it is traced, however often the block runs later."
ITERATOR = (
    "`{}` is an iterator from outside this staged block, and the block advances it. "
    f"{_ONCE} Put its items in an array, and index that."
)
WHEN_DRAWS_ARE_STAGED = (
    'A draw is staged only on JAX with 64-bit types, as under `function(f, framework="jax")`, '
    "where converted code calls a method of NumPy's or Python's own class. Otherwise use the "
    "framework's random numbers, or draw the numbers beforehand."
)
_RANDOM = f"This staged block draws random numbers from `{{}}`. {_ONCE} {WHEN_DRAWS_ARE_STAGED}"
MIXED_DRAWS = (
    "Code that is not converted draws from {}, and so does compiled code. The two would get the "
    "same numbers. Give that code a generator of its own, or convert it with `include=`."
)
_BUFFER = (
    "This staged block changes `{}` in place, and that is not one of the framework's arrays. "
    f"{_ONCE} Make it one before the block, or assign a new value instead."
)
_HIDDEN = (
    "This staged block changes `{}`, which a compiled program cannot hold. "
    f"{_ONCE} Keep the value in a variable, and store it after the block."
)
_NUMBAS_DATA = ("numba.typed.", "numba.experimental.jitclass.boxing")
_MOST_DRAWS_OF_AN_IMPORT = 8
_LARGEST_COPY = 1 << 22  # Bytes. Above this a checksum finds a change, but cannot undo it.


def opaque_owner(value: Any) -> Opaque | None:
    kind = type(value)
    if kind is GeneratorType:
        return Opaque(value, ITERATOR, lambda: stack.position_of(value))
    if kind is itertools.count:
        return Opaque(value, ITERATOR, value.__repr__)
    if kind.__module__ in ("builtins", "itertools", "collections") and "__length_hint__" in vars(
        kind
    ):
        return Opaque(value, ITERATOR, lambda: operator.length_hint(value))
    if issubclass(kind, bytearray | array.array):
        return Opaque(
            value, _BUFFER, lambda: value[:], lambda old: value.__setitem__(slice(None), old)
        )
    if kind in (io.StringIO, io.BytesIO) and value not in (sys.stdout, sys.stderr):
        return Opaque(value, _HIDDEN, lambda: value.closed or value.tell())
    if kind.__module__.lstrip("_").startswith(("hashlib", "blake2", "sha", "md5", "hmac")):
        if hasattr(kind, "hexdigest") and getattr(value, "digest_size", None):
            return Opaque(value, _HIDDEN, value.hexdigest)
    if kind is contextvars.ContextVar:
        return Opaque(value, _HIDDEN, lambda: id(value.get(None)))
    if is_numbas_data(value):
        return Opaque(value, _HIDDEN, lambda: numba_contents(value))
    if issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
        return Opaque(value, _RANDOM, value.getstate, value.setstate)
    if (numpy := sys.modules.get("numpy")) and issubclass(kind, numpy.ndarray):
        return _numpy_array(value, numpy)
    if numpys := sys.modules.get("numpy.random"):
        if issubclass(kind, numpys.SeedSequence):
            return Opaque(value, _HIDDEN, lambda: value.n_children_spawned)
        if issubclass(kind, numpys.RandomState):
            return _pickled_state(value, lambda: value.get_state(legacy=False), value.set_state)
        if issubclass(kind, numpys.Generator | numpys.BitGenerator):
            bits = getattr(value, "bit_generator", value)
            return _pickled_state(
                value, lambda: bits.state, lambda old: setattr(bits, "state", old)
            )
    return None


def is_numbas_data(value: Any) -> bool:
    """A typed list or dict, or an instance of a `jitclass`. Its contents are in native memory."""
    return str(type(value).__module__).startswith(_NUMBAS_DATA) and not callable(value)


def numba_contents(value: Any) -> bytes:
    def plain(part: Any) -> Any:
        if not is_numbas_data(part):
            return [*map(plain, part)] if isinstance(part, tuple) else part
        if isinstance(part, Iterable) and type(part).__module__.startswith("numba.typed"):
            return [*map(plain, part.items() if isinstance(part, Mapping) else part)]
        return [plain(getattr(part, name)) for name in part._numba_type_.struct]

    return pickle.dumps(plain(value))


def is_generator(value: object) -> bool:
    """Whether it is one of Python's or NumPy's random generators."""
    numpys = sys.modules.get("numpy.random")
    kinds = (numpys.Generator, numpys.RandomState, numpys.BitGenerator) if numpys else ()
    return issubclass(type(value), (random.Random, *kinds))


def global_generators() -> dict[str, Opaque]:
    """The random generators that any code can draw from without being handed one."""
    modules = {name: sys.modules.get(name) for name in ("random", "numpy.random")}
    found = {n: opaque_owner(getattr(m.random, "__self__", None)) for n, m in modules.items() if m}
    return {name: owner for name, owner in found.items() if owner is not None}


@contextlib.contextmanager
def keeping_numpys_stream() -> Iterator[None]:
    """Takes back a few uniform draws. More would be another thread's, which must not repeat."""
    owner = global_generators().get("numpy.random")
    ahead = owner and opaque_owner(copy.deepcopy(owner.target))
    yield
    if owner and ahead:
        before, now = ahead.read(), owner.read()
        for _ in range(_MOST_DRAWS_OF_AN_IMPORT):
            ahead.target.random()
            if not owner.differs(now, ahead.read()):
                return owner.reset(before)


def _pickled_state(value: Any, get: Any, put: Any) -> Opaque:
    """Pickled, because it holds arrays, which `==` does not compare."""
    return Opaque(value, _RANDOM, lambda: pickle.dumps(get()), lambda old: put(pickle.loads(old)))


def memory_of(array: Any) -> Any:
    """A plain view. A subclass's methods may show other items, as a masked array's do."""
    return sys.modules["numpy"].asarray(array)


def _numpy_array(value: Any, numpy: Any) -> Opaque | None:
    if not value.flags.writeable or value.dtype.hasobject:
        return None
    if value.nbytes > _LARGEST_COPY:
        return Opaque(value, _BUFFER, lambda: zlib.crc32(numpy.ascontiguousarray(value)))

    def restore(old: bytes) -> None:
        memory_of(value)[...] = numpy.frombuffer(old, value.dtype).reshape(value.shape)

    return Opaque(value, _BUFFER, lambda: memory_of(value).tobytes(), restore)
