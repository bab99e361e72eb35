"""What Python gets from a Numba function: Python's numbers, in lists and dicts too."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from types import GeneratorType
from typing import Any

from converter.python import origins, stack
from converter.runtime.core.context import Runtime
from converter.runtime.library.numba import dtypes, loops, meaning, values
from converter.runtime.library.stdlib import algorithms
from converter.runtime.values import declared, kinds
from converter.runtime.values.growing.containers import Growing
from converter.runtime.values.growing.layouts import ItemLayout, Leaf, Meaning, Nested, Record
from converter.state import log, tree


def for_python(runtime: Runtime, result: Any, given: Any, options: Mapping[str, Any]) -> Any:
    """`given` has the call's arguments, which stay the objects that they are."""
    if type(result) is GeneratorType:
        return log.made(_resumed(runtime, result, options))
    # The target of `convert` or `function` is called by a function of ours, which only returns.
    caller = origins.library_of_namespace(next(stack.generated_frames()).f_globals)

    def boxed(value: Any) -> Any:
        return values.each_part(value, part)

    def part(value: Any) -> Any:
        now = kinds.current(value)
        kind = now.python_type if isinstance(now, Growing) else type(now)
        if kind not in (list, dict):
            return values.for_python(runtime, value, keeps_uint64=caller == "converter")
        if declared.of(now) or not _has_scalars(now) or _is_among(now, given):
            return value
        return algorithms.run(runtime, loops.mapped if kind is list else loops.remade, now, boxed)

    return boxed(result)


def _is_among(container: Any, nest: Any) -> bool:
    if (nest := kinds.current(nest)) is container:
        return True
    return isinstance(nest, tuple | list) and any(_is_among(container, each) for each in nest)


def _has_scalars(value: Any) -> bool:
    """Whether any of NumPy's scalars is in it."""
    if isinstance(value, Growing):
        return _lays_out_scalars(value.store.layout)
    parts = tree.leaves([*value.items()] if type(value) is dict else value, view=kinds.current)
    return any(dtypes.is_numpys(x) or isinstance(x, Growing) and _has_scalars(x) for x in parts)


def _lays_out_scalars(layout: ItemLayout) -> bool:
    return any(
        isinstance(form, Leaf)
        and form.meaning is Meaning.NUMPY
        and form.kind.shape == ()
        or isinstance(form, Record)
        and any(map(_lays_out_scalars, form.fields))
        or isinstance(form, Nested)
        and _lays_out_scalars(form.items)
        for form in layout.forms
    )


def _resumed(runtime: Runtime, steps: Iterator[Any], options: Mapping[str, Any]) -> Iterator[Any]:
    """A generator's body runs after its call has returned."""
    while True:
        with meaning.numbas(options):
            item = next(steps, steps)
        if item is steps:
            return
        yield values.for_python(runtime, item)
