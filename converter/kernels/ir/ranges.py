"""What is known of the integer that an operation gives."""

from __future__ import annotations

from converter.kernels.ir.affine import Affine
from converter.kernels.ir.graph import BOOL, Operation, Value, range_of_dtype
from converter.sizes import dims


def form_of(node: Operation) -> Affine | None:
    """The output as a sum of unknowns, unless it may overflow."""
    if not node.inputs or not all(value.is_index for value in node.inputs):
        return None
    first, last = node.inputs[0].form, node.inputs[-1].form
    match node.name:
        case "add":
            form = first + last
        case "sub":
            form = first - last
        case "neg":
            form = first * -1
        case "convert":
            form = first
        case "mul" if not (first.terms and last.terms):
            form = first * last.constant if first.terms else last * first.constant
        case _:
            return None
    return form if _fits(node.output, form.lowest(), form.highest()) else None


def _fits(value: Value, low: int, high: int) -> bool:
    least, most = range_of_dtype(value.dtype)
    return least <= low and high <= most


def range_of(node: Operation) -> tuple[int, int]:
    ends = _ends(node)
    if ends and _fits(node.output, min(ends), max(ends)):
        return min(ends), max(ends)
    return node.output.low, node.output.high


def _ends(node: Operation) -> list[int]:
    """Numbers between which the output lies, if it does not overflow."""
    name, inputs = node.name, node.inputs
    if name in ("argmax", "argmin"):
        return [0, dims.highest(inputs[0].size) - 1]
    if name == "convert" and inputs[0].dtype == BOOL:
        return [0, 1]
    if name == "select_n":
        return _ends_of_select(*inputs)
    if not inputs or not all(value.is_index for value in inputs):
        return []
    x, y = inputs[0], inputs[-1]
    match name:
        case "min":
            return [min(x.low, y.low), min(x.high, y.high)]
        case "max":
            return [max(x.low, y.low), max(x.high, y.high)]
        case "mul":
            return [a * b for a in (x.low, x.high) for b in (y.low, y.high)]
        case "abs":
            return [max(0, x.low, -x.high), max(-x.low, x.high)]
        case "sign":
            return [(end > 0) - (end < 0) for end in (x.low, x.high)]
        case "div" if x.low >= 0 and y.low > 0:
            return [x.low // y.high, x.high // y.low]
        case "rem" if y.low > 0:
            return [max(min(x.low, 0), 1 - y.high), min(max(x.high, 0), y.high - 1)]
        case "or" | "xor" if x.low >= 0 and y.low >= 0:
            return [0, (1 << max(x.high, y.high).bit_length()) - 1]
        case "and" if x.low >= 0 or y.low >= 0:
            return [0, min(value.high for value in inputs if value.low >= 0)]
        case "shift_right_arithmetic" | "shift_right_logical" if x.low >= 0 and y.low >= 0:
            return [0, x.high >> min(y.low, 64)]
    return []


def _ends_of_select(test: Value, *sides: Value) -> list[int]:
    """In `x + n if x < 0 else x`, each side has only some of the values of `x`."""
    ends = [[side.low, side.high] for side in sides]
    x, bound = test.made_by("lt") or (test, test)
    if x.is_index and bound.constant is not None:
        ranges = (max(x.low, bound.low), x.high), (x.low, min(x.high, bound.low - 1))
        for position, (side, (low, high)) in enumerate(zip(sides, ranges, strict=True)):
            if not (offset := side.form - x.form).terms:
                ends[position] = [low + offset.constant, high + offset.constant]
    return [end for pair in ends for end in pair]


def choice_of(node: Operation) -> tuple[str, tuple[Affine, ...]] | None:
    if node.name in ("min", "max"):
        return node.name, tuple(value.form for value in node.inputs)
    if node.name == "select_n":
        return "either", tuple(value.form for value in node.inputs[1:])
    return None


def limits_of(form: Affine) -> list[Affine]:
    """Upper bounds of a number of iterations, which hold if it is positive."""
    for unknown, factor in form.terms:
        if factor != 1 or not isinstance(unknown, Value):
            continue
        if parts := unknown.made_by("min"):
            options = [form.substituted(unknown, part.form) for part in parts]
            return [form, *(limit for option in options for limit in limits_of(option))]
        parts = unknown.made_by("max") or unknown.made_by("select_n")[1:]
        options = [form.substituted(unknown, part.form) for part in parts]
        if len(possible := [option for option in options if option.highest() > 0]) == 1:
            return limits_of(possible[0])
    return [form]
