"""`heapq` and `bisect.insort` on a list whose items or length are traced."""

from __future__ import annotations

import bisect
import functools
import heapq
from collections.abc import Callable
from typing import Any

from converter.runtime.core import checks
from converter.runtime.core.context import Runtime
from converter.runtime.library.calling import registry
from converter.runtime.library.containers import cells, loops
from converter.runtime.library.containers.cells import Cells
from converter.runtime.library.containers.loops import run
from converter.runtime.library.containers.sequences import GrowingList
from converter.runtime.library.stdlib import ordering
from converter.runtime.values.growing import containers
from converter.state.markers import ATOMS


def _on_list(function: Callable[..., Any]) -> Callable[..., Any]:
    def rule(runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
        heap = args[0] if args else None
        if type(heap) is list:
            backend = cells.tracer_within(runtime, [*args[1:], *heap])
            heap = backend and containers.promoted(backend, heap)
        if not isinstance(heap, GrowingList):
            return NotImplemented
        heap.moves += 1
        return function(runtime, heap, *args[1:], **kwargs)

    return rule


def _push(is_max: bool, _: Runtime, heap: GrowingList, item: Any, /) -> None:
    heap.append(item)
    run(loops.rise, Cells(heap), 0, heap.length() - 1, is_max)


def _replace_root(is_max: bool, heap: GrowingList, row: Any) -> None:
    heap.set_row(0, row)
    run(loops.sink, Cells(heap), 0, is_max)


def _pop(is_max: bool, _: Runtime, heap: GrowingList, /) -> Any:
    store = heap.store
    checks.require(heap.backend, store.length == 0, IndexError("index out of range"))
    heap.store = rest = store.without_last()
    _replace_root(is_max, heap, store.row(rest.length))
    return heap.item_from(store.row(0))


def _replace(is_max: bool, _: Runtime, heap: GrowingList, item: Any, /) -> Any:
    store = heap.store
    checks.require(heap.backend, store.length == 0, IndexError("index out of range"))
    _replace_root(is_max, heap, heap.row_of(item))
    return heap.item_from(store.row(0))


def _push_pop(is_max: bool, runtime: Runtime, heap: GrowingList, item: Any, /) -> Any:
    replace = functools.partial(_replace, is_max, runtime, heap)
    return run(loops.push_pop, Cells(heap), item, replace, is_max)


def _heapify(is_max: bool, _: Runtime, heap: GrowingList, /) -> None:
    run(loops.heapify, Cells(heap), is_max)


def _insort(
    search: Any, runtime: Runtime, a: GrowingList, x: Any, *bounds: Any, **options: Any
) -> None:
    key = options.get("key")
    a.insert(runtime.call(search)(a, runtime.call(key)(x) if key else x, *bounds, **options), x)


def _extremes(is_max: bool, runtime: Runtime, n: Any, iterable: Any, key: Any = None) -> Any:
    if type(n) is int and n <= 0:  # `heapq` takes nothing from an iterator, and calls no key.
        return NotImplemented if type(iterable) in ATOMS else runtime.call(list)()
    is_static = type(iterable) in (list, tuple) and runtime.backends.tracer(n) is None
    if is_static and key is None and not ordering.tracer_in(runtime.backends, iterable):
        return NotImplemented
    ordered = runtime.call(sorted)(iterable, key=key, reverse=is_max)
    return run(loops.first_few, ordered, n)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "heappush": _push,
    "heappop": _pop,
    "heapreplace": _replace,
    "heappushpop": _push_pop,
    "heapify": _heapify,
}
for _name, _function in _FUNCTIONS.items():
    registry.interceptor(getattr(heapq, _name))(_on_list(functools.partial(_function, False)))
    if _of_max := getattr(heapq, f"{_name}_max", None):  # Since Python 3.14.
        registry.interceptor(_of_max)(_on_list(functools.partial(_function, True)))
registry.interceptor(bisect.insort_left)(_on_list(functools.partial(_insort, bisect.bisect_left)))
registry.interceptor(bisect.insort_right)(_on_list(functools.partial(_insort, bisect.bisect_right)))
registry.interceptor(heapq.nsmallest)(functools.partial(_extremes, False))
registry.interceptor(heapq.nlargest)(functools.partial(_extremes, True))
