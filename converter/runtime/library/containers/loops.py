"""Container methods that compare items, written as Python for the converter to stage.

`cells` is a `Cells`: it reads, moves and places items by position, without checks.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from converter.runtime.core import frames
from converter.runtime.library.stdlib import algorithms

Key = Callable[[Any], Any] | None


def run(algorithm: Callable[..., Any], /, *args: Any) -> Any:
    """Call one of the functions below, converted."""
    return algorithms.run(frames.current_runtime(), algorithm, *args)


def position_of(cells: Any, wanted: Any, start: Any, stop: Any) -> Any:
    """`stop` if it is absent."""
    at = start
    while at < stop and not cells.peek(at) == wanted:
        at += 1
    return at


def count(cells: Any, wanted: Any) -> Any:
    total = 0
    for at in range(cells.length()):
        if cells.peek(at) == wanted:
            total += 1
    return total


def compare(first: Any, second: Any, test: Callable[[Any, Any], Any]) -> Any:
    """As Python compares two lists: by the first items that differ, or else by length."""
    at, shorter = 0, min(first.length(), second.length())
    while at < shorter and first.peek(at) == second.peek(at):
        at += 1
    if at < shorter:
        return bool(test(first.peek(at), second.peek(at)))
    return test(first.length(), second.length())


def count_up(size: Any, cells: Any) -> None:
    for position in range(size):
        cells.push(position)


def merge_sort(keys: Any, order: Any, spare: Any, is_reversed: Any) -> None:
    """Sort the positions in `order` by their `keys`. Equal keys keep their order."""
    size, width = order.length(), 1
    while width < size:
        left = middle = right = end = 0
        for at in range(size):
            if at == end:
                left, middle, end = at, min(at + width, size), min(at + 2 * width, size)
                right = middle
            takes_right = left == middle
            if left < middle and right < end:
                early, late = keys.peek(order.peek(left)), keys.peek(order.peek(right))
                takes_right = bool(early < late if is_reversed else late < early)
            spare.place(at, order.peek(right if takes_right else left))
            left, right = left + int(not takes_right), right + int(takes_right)
        order.take_over(spare)
        width *= 2


def rise(heap: Any, root: Any, at: Any, is_max: bool) -> None:
    """Move the item at `at` towards `root` until its parent comes before it."""
    item = heap.peek(at)
    while at > root and _precedes(item, heap.peek((at - 1) // 2), is_max):
        heap.move((at - 1) // 2, at)
        at = (at - 1) // 2
    heap.place(at, item)


def _precedes(first: Any, second: Any, is_max: bool) -> Any:
    return frames.current_runtime().call(operator.lt)(
        *((second, first) if is_max else (first, second))
    )


def sink(heap: Any, root: Any, is_max: bool) -> None:
    """Down to a leaf and back up, as `heapq` does, so that equal items land in the same places."""
    size, item, at = heap.length(), heap.peek(root), root
    while 2 * at + 1 < size:
        child = 2 * at + 1
        other = min(child + 1, size - 1)
        if not _precedes(heap.peek(child), heap.peek(other), is_max):
            child = other
        heap.move(child, at)
        at = child
    heap.place(at, item)
    run(rise, heap, root, at, is_max)


def heapify(heap: Any, is_max: bool) -> None:
    parents = heap.length() // 2
    for done in range(parents):
        run(sink, heap, parents - 1 - done, is_max)


def for_each(items: Any, action: Callable[[Any], object]) -> None:
    for item in items:
        action(item)


def for_each_that(items: Any, others: Any, is_member: bool, action: Any) -> None:
    for item in items:
        if (item in others) == is_member:
            action(item)


def fold(items: Any, function: Callable[[Any, Any], Any], result: Any) -> Any:
    for item in items:
        result = function(result, item)
    return result


def holds_items_of(mapping: Any, pairs: Any) -> Any:
    for key, value in pairs:
        if key not in mapping or not mapping[key] == value:
            return False
    return True


def are_equal(first: Any, second: Any) -> Any:
    at, size = 0, first.length()
    if size != second.length():
        return False
    while at < size and first.peek(at) == second.peek(at):
        at += 1
    return at == size


def push_copies(cells: Any, item: Any, count: Any) -> None:
    for _ in range(count):
        cells.push(item)


def are_all(items: Any, others: Any, is_member: bool) -> Any:
    for item in items:
        if (item in others) != is_member:
            return False
    return True


def position_of_extreme(cells: Any, is_greatest: bool) -> Any:
    best = 0
    for at in range(cells.length()):
        if _precedes(cells.peek(at), cells.peek(best), is_greatest):
            best = at
    return best


def combine_counts(first: Any, second: Any, combine: Callable[[Any, Any], Any], made: Any) -> None:
    for key, count in first.items():
        if (result := combine(count, second[key])) > 0:
            made[key] = result
    for key, count in second.items():
        if key not in first and (result := combine(0, count)) > 0:
            made[key] = result


def push_pop(heap: Any, item: Any, replace: Callable[[Any], Any], is_max: bool) -> Any:
    if heap.length() > 0 and _precedes(heap.peek(0), item, is_max):
        return replace(item)
    return item


def first_few(items: Any, count: Any) -> Any:
    return items[: max(count, 0)]


def filtered(test: Key, items: Any) -> Any:
    return (item for item in items if (item if test is None else test(item)))


def pairs_of(items: Any) -> Any:
    return [(key, value) for key, value in items]


def unpack_pair(pair: Any) -> tuple[Any, Any]:
    first, second = pair
    return first, second
