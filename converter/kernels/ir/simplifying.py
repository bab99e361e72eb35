"""Local rules. Each gives exactly the value that the operation would, NaN and overflow included."""

from __future__ import annotations

import operator

import numpy as np

from converter.kernels.ir.affine import Affine
from converter.kernels.ir.builder import Builder, Rule
from converter.kernels.ir.graph import (
    BOOL,
    Operation,
    Value,
    form_of_size,
    kind_of,
    range_of_dtype,
    squeezed,
    uniform,
    writes_behind,
)
from converter.kernels.ir.operations import COMPARISONS, ELEMENTWISE
from converter.sizes import dims

_ON_CONSTANTS = {x: getattr(operator, f"__{x}__") for x in (*COMPARISONS, "and", "or", "xor")}
_ON_CONSTANTS["not"] = operator.invert
_ON_FLOATS = {name: getattr(operator, name) for name in ("add", "sub", "mul", "neg")}
_FLOATS = np.float32, np.float64
#: The largest array that costs about as little to hold, or to select whole, as a scalar.
LARGEST_HELD = 16
#: Writes. Without a limit, a long unrolled loop would take quadratic time.
_MOST_LOOKED_BACK = 32


def simplify(build: Builder, node: Operation) -> Value | None:
    if node.name in ELEMENTWISE and (value := _elementwise(build, node)):
        return value
    rule = _RULES.get(node.name)
    return rule(build, node) if rule else None


def _elementwise(build: Builder, node: Operation) -> Value | None:
    output, scalars = node.output, [uniform(value) for value in node.inputs]
    if output.shape and all(value.size == 1 for value in scalars):
        scalars = [build.reshape(value, ()) for value in scalars]
        return build.broadcast(build.like(node, scalars, ()), output.shape)
    constants = [value.constant for value in node.inputs]
    are_exact = all(v.constant is not None and kind_of(v.dtype) in "biu" for v in node.inputs)
    if are_exact and node.name in _ON_CONSTANTS:
        return build.constant(_ON_CONSTANTS[node.name](*constants), output.dtype)
    if node.name in _ON_FLOATS and all(type(number) in _FLOATS for number in constants):
        with np.errstate(all="ignore"):
            return build.constant(_ON_FLOATS[node.name](*constants), output.dtype)
    return None


def _without_identity(build: Builder, node: Operation) -> Value | None:
    pairs = [node.inputs] if node.name in ("sub", "div") else [node.inputs, node.inputs[::-1]]
    for kept, other in pairs:
        number, kind = uniform(other), kind_of(kept.dtype)
        if kept.shape != node.output.shape or kind not in "iuf":
            continue
        if node.name in ("mul", "div"):
            if number.equals(1):
                return kept
        # Adding 0.0 would turn -0.0 into 0.0.
        elif number.equals(0) and (
            kind != "f" or np.signbit(number.constant) == (node.name == "add")
        ):
            return kept
    return None


def _remainder(build: Builder, node: Operation) -> Value | None:
    x, y = node.inputs
    if kind_of(x.dtype) in "iu" and uniform(y).equals(1):
        return build.full(0, node.output.shape, x.dtype)
    proves = build.facts.proves
    return x if node.output.is_index and proves(x.form) and proves(y.form - x.form - 1) else None


def _extreme(build: Builder, node: Operation) -> Value | None:
    if node.output.is_index:
        for small, large in node.inputs, node.inputs[::-1]:
            if build.facts.proves(large.form - small.form):
                return small if node.name == "min" else large
    return None


def _compare(build: Builder, node: Operation) -> Value | None:
    x, y = node.inputs
    if node.name == "ne" and kind_of(x.dtype) in "biu":
        return build.apply("not", build.apply("eq", x, y))
    if node.name == "eq" and x.constant is not None and y.constant is None:
        return build.apply("eq", y, x)
    if node.name == "eq" and y.constant is not None and kind_of(x.dtype) in "biu":
        flag = x if x.dtype == BOOL else next(iter(x.made_by("convert")), x)
        if flag.dtype == BOOL and int(y.constant) in (0, 1):
            return flag if y.constant else build.apply("not", flag)
    if not (x.is_index and y.is_index):
        return None
    if node.name == "le" and (signed := _signed_source(y)):
        # One unsigned comparison stands for both ends of a range.
        if x.high <= range_of_dtype(signed.dtype)[1]:
            zero, end = build.constant(0, signed.dtype), build.convert(x, signed.dtype)
            return build.apply(
                "or", build.apply("lt", signed, zero), build.apply("le", end, signed)
            )
    proves, excess = build.facts.proves, y.form - x.form
    if node.name == "eq":
        if proves(excess - 1) or proves(excess * -1 - 1):
            return build.false
        return build.true if proves(excess) and proves(excess * -1) else None
    excess -= int(node.name == "lt")
    return build.true if proves(excess) else build.false if proves(excess * -1 - 1) else None


def _signed_source(value: Value) -> Value | None:
    for source in value.made_by("convert"):
        is_alike = source.dtype.itemsize == value.dtype.itemsize
        if is_alike and (kind_of(source.dtype), kind_of(value.dtype)) == ("i", "u"):
            return source
    return None


def _logic(build: Builder, node: Operation) -> Value | None:
    if node.output.dtype != BOOL:
        return None
    for kept, other in node.inputs, node.inputs[::-1]:
        number = uniform(other)
        if number.equals(node.name == "or"):
            return build.broadcast(number, node.output.shape)
        if (number.constant is not None or other is kept) and kept.shape == node.output.shape:
            return kept
        if other in kept.made_by("not"):
            return build.full(node.name == "or", node.output.shape, BOOL)
        inner = other.made_by("or" if node.name == "and" else "and")
        for opposite, rest in [inner, inner[::-1]] if inner else []:
            are_opposite = kept in opposite.made_by("not") or opposite in kept.made_by("not")
            if are_opposite and rest.shape == other.shape:
                return build.apply(node.name, kept, rest)
        if node.name == "and" and _is_floor_correction_of_positive(build, kept, other):
            return build.false
    return None


def _is_floor_correction_of_positive(
    build: Builder, signs_differ: Value, is_inexact: Value
) -> bool:
    """`x // n` subtracts 1 if `sign(x) != 1 and x % n != 0`, which no `x >= 0` satisfies."""

    def differs_from(test: Value, number: int, name: str) -> Value | None:
        for equal in test.made_by("not"):
            if (pair := equal.made_by("eq")) and pair[1].equals(number):
                return next(iter(pair[0].made_by(name)), None)
        return None

    x = differs_from(signs_differ, 1, "sign")
    if x is None or not x.is_index or not build.facts.proves(x.form):
        return False
    return x is differs_from(is_inexact, 0, "rem")


def _negate(build: Builder, node: Operation) -> Value | None:
    return next(iter(node.inputs[0].made_by("not")), None)


def _convert(build: Builder, node: Operation) -> Value | None:
    (value,), dtype = node.inputs, node.output.dtype
    if value.dtype == dtype:
        return value
    if value.constant is not None and kind_of(value.dtype) in "biu" and kind_of(dtype) in "biu":
        return build.constant(value.constant, dtype)
    if value.equals(0) and kind_of(dtype) == "f" and not np.signbit(value.constant.real):
        return build.constant(0, dtype)
    source = next(iter(value.made_by("convert")), None)
    if source and source.dtype == BOOL and kind_of(value.dtype) in "iu":
        return build.convert(source, dtype)
    if source and source.is_index and value.is_index and source.form == value.form:
        return build.convert(source, dtype)
    return None


def _select(build: Builder, node: Operation) -> Value | None:
    if len(node.inputs) != 3 or node.inputs[0].dtype != BOOL:
        return None
    given, otherwise, then = node.inputs
    test = build.decided(uniform(given))
    if test.constant is not None or then is otherwise:
        return then if test.constant else otherwise
    if opposite := test.made_by("not"):
        return build.select(opposite[0], otherwise, then)
    if test is not given:
        return build.select(test, then, otherwise)
    if then.dtype == BOOL and test.shape == then.shape:
        if flag := _select_of_flags(build, test, then, otherwise):
            return flag
    if then.is_index and list(test.made_by("eq")) == [otherwise, then]:
        return otherwise
    if (inner := then.made_by("select_n")) and len(inner) == 3 and inner[0].dtype == BOOL:
        if inner[0] is test or inner[1] is otherwise:
            return build.select(build.apply("and", test, inner[0]), inner[2], otherwise)
    if (inner := otherwise.made_by("select_n")) and inner[0] is test:
        return build.select(test, then, inner[1])
    return None if test.shape else _select_of_writes(build, test, then, otherwise)


def _select_of_flags(build: Builder, test: Value, then: Value, otherwise: Value) -> Value | None:
    if then.equals(True) or then is test:
        return build.apply("or", test, otherwise)
    if otherwise.equals(False) or otherwise is test:
        return build.apply("and", test, then)
    if then.equals(False):
        return build.apply("and", build.apply("not", test), otherwise)
    if otherwise.equals(True):
        return build.apply("or", build.apply("not", test), then)
    return None


def _select_of_writes(build: Builder, test: Value, then: Value, otherwise: Value) -> Value | None:
    """A choice between an array and an update of it is a choice of the items to write."""
    for updated, array, is_then in (then, otherwise, True), (otherwise, then, False):
        writes = writes_behind(updated, build.depth)[1]
        bases = [write.inputs[0] for write in writes]
        if array in bases:
            test = test if is_then else build.apply("not", test)
            for write in writes[bases.index(array) :]:
                array = build.write_if(test, array, write.inputs[1], write.starts, write.sizes)
            return array
    return None


def _reshape(build: Builder, node: Operation) -> Value | None:
    (value,), shape = node.inputs, node.output.shape
    if value.shape == shape:
        return value
    if source := value.made_by("reshape"):
        return build.reshape(source[0], shape)
    return build.broadcast(scalar, shape) if (scalar := uniform(value)) is not value else None


def _broadcast(build: Builder, node: Operation) -> Value | None:
    (value,), shape, axes = node.inputs, node.output.shape, node.params["axes"]
    if value.size == node.output.size:
        return build.reshape(value, shape)
    if value.maker and value.maker.name == "broadcast":
        inner = [axes[axis] for axis in value.maker.params["axes"]]
        return build.broadcast(value.maker.inputs[0], shape, inner)
    return None


def _read(build: Builder, node: Operation) -> Value | None:
    array, starts, sizes, shape = node.inputs[0], node.starts, node.sizes, node.output.shape
    if sizes == array.shape:
        return build.reshape(array, shape)
    if (scalar := uniform(array)) is not array:
        return build.broadcast(scalar, shape)
    maker = array.maker
    if maker is None:
        return None
    if maker.name == "write":
        # A large window would have to be kept aside, where reading it again is free.
        return _already_known(build, node) if is_held(node.output) else None
    if maker.name in ("concatenate", "stack") and array.shape == (len(maker.inputs),):
        are_single = all(part.size == 1 for part in maker.inputs)  # One may be empty.
        if are_single and sizes == (1,) and starts[0].constant is not None:
            return build.reshape(maker.inputs[starts[0].low], ())
    if maker.name == "reshape" and squeezed(maker.inputs[0].shape) == squeezed(array.shape):
        whole = maker.inputs[0]
        return _read_through(build, node, whole, [build.index(0)] * len(whole.shape), whole.shape)
    # After a write to the array, a new read of its old version would need a copy of it.
    if maker.name == "read" and not build.is_overwritten(maker.inputs[0]):
        return _read_through(build, node, maker.inputs[0], maker.starts, maker.sizes)
    return None


def _already_known(build: Builder, read: Operation) -> Value | None:
    """The window, if it was written or read before writes that cannot have touched it."""
    array = read.inputs[0]
    for _ in range(_MOST_LOOKED_BACK):
        if (write := array.maker) is None or write.name != "write":
            break
        array = write.inputs[0]
        if write.has_window_of(read):
            return write.inputs[1]
        if not _are_apart(read, write):
            return None
        if earlier := build.existing(read, [array, *read.starts]):
            return earlier
    return None


def _are_apart(first: Operation, second: Operation) -> bool:
    windows = first.starts, first.sizes, second.starts, second.sizes, first.inputs[0].shape
    for x, width, y, other_width, extent in zip(*windows, strict=True):
        if is_inside(x, width, extent) and is_inside(y, other_width, extent):
            if is_gap(x.form - y.form, width, other_width):
                return True
    return False


def is_gap(distance: Affine, width: int, other_width: int) -> bool:
    """Whether two windows share no item, if the first starts so far after the other."""
    ahead, behind = distance - form_of_size(other_width), distance + form_of_size(width)
    return ahead.lowest() >= 0 or behind.highest() <= 0


def is_held(array: Value) -> bool:
    return dims.usual(array.size) <= LARGEST_HELD


def _read_through(
    build: Builder, node: Operation, whole: Value, origin: list[Value], window: tuple[int, ...]
) -> Value | None:
    """`node` reads from a window of `whole`, as `a[i][j]` does."""
    outer = zip(node.starts, node.sizes, node.inputs[0].shape, strict=True)
    inner = iter([(start, size) for start, size, extent in outer if extent != 1])
    starts, sizes = [], []
    for offset, width, extent in zip(origin, window, whole.shape, strict=True):
        start, size = next(inner) if width != 1 else (offset, 1)
        if size == width:
            start = offset
        elif width != extent:
            if not (is_inside(offset, width, extent) and is_inside(start, size, width)):
                return None
            start = build.apply("add", offset, start)
        starts.append(start)
        sizes.append(size)
    return build.read(whole, starts, sizes)


def is_inside(start: Value, size: int, extent: int) -> bool:
    return start.low >= 0 and (
        start.high <= dims.lowest(last := extent - size)
        or (start.form - form_of_size(last)).highest() <= 0
    )


def _write(build: Builder, node: Operation) -> Value | None:
    array, update = node.inputs[:2]
    if node.sizes == array.shape:
        return build.reshape(update, array.shape)
    if array.maker and list(array.made_by("write"))[1:] == node.inputs[1:]:
        return array if array.maker.sizes == node.sizes else None
    if update.maker and list(update.made_by("read")) == [array, *node.starts]:
        return array if update.maker.sizes == node.sizes else None
    return None


_RULES: dict[str, Rule] = {
    **dict.fromkeys(["add", "sub", "mul", "div"], _without_identity),
    **dict.fromkeys(["eq", "ne", "lt", "le"], _compare),
    **dict.fromkeys(["and", "or"], _logic),
    **dict.fromkeys(["min", "max"], _extreme),
    "rem": _remainder,
    "not": _negate,
    "convert": _convert,
    "select_n": _select,
    "reshape": _reshape,
    "broadcast": _broadcast,
    "read": _read,
    "write": _write,
}
