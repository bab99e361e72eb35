"""Where a view lies in the caller's memory, when that depends on traced values.

A link says that a merged array overlaps an older one. Where no window says how, as for slices of
traced length, the merge carries an address too, so that `function` can return the real view.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from converter.backends.protocol import Backend
from converter.runtime.core.session import state
from converter.runtime.values.kinds import Computed
from converter.runtime.values.number import scalars
from converter.runtime.values.numpy_array.buffer import Buffer, Derived, Relation
from converter.runtime.values.numpy_array.framework import is_static
from converter.runtime.values.numpy_array.layout import Layout, Shape, dense_strides
from converter.sizes import dims

#: An offset, and then a stride for each axis. Each is an int, a traced one or a `Computed`.
Address = tuple[Any, ...]


def callers() -> set[int]:
    """The ids of the buffers of a `function`'s inputs, and of the real arrays that it can read."""
    return state.session.table(callers, set)


def is_callers(buffer: Buffer) -> bool:
    return id(getattr(buffer, "owner", buffer)) in callers()


def of_buffer(
    buffer: Buffer, other: Buffer, relation: Relation, window: Layout | None
) -> Address | None:
    """In `other`, for a buffer that is all of it or a window of it."""
    if relation not in ("same", "part") or not is_static(buffer.shape):
        return None
    whole, dense = (0, *dense_strides(other.shape)), Layout.dense(buffer.shape)
    if window is None:
        return through(whole, other.shape, dense)
    address = through(whole, other.shape, window)
    return address and through(address, window.shape, dense)


def of_view(buffer: Buffer, layout: Layout | None, root: Address | None) -> Address | None:
    """Given that of its root buffer."""
    address = root
    if isinstance(buffer, Derived):
        function, arguments = buffer.taken
        whole = of_view(buffer.source, buffer.window, root)
        if whole is None or function is not operator.getitem:
            return None
        shape = buffer.source.shape if buffer.window is None else buffer.window.shape
        address = _indexed(buffer.framework.backend, whole, shape, *arguments)
    return address if address is None or layout is None else through(address, buffer.shape, layout)


def needs(buffer: Buffer, layout: Layout | None) -> Iterator[Any]:
    """The traced values that a merge may work out this view's addresses from."""
    root = buffer.root
    links = [link for link, other in root.live_links() if is_callers(other)] if callers() else []
    if links or is_callers(root):
        terms = [term for link in links for term in link.address or ()]
        # Any address of the root will do to find them, if nothing is known of its strides.
        unknown = (Computed(int, ()),) * (len(root.shape) + 1)
        for start in [
            unknown,
            *([(0, *dense_strides(root.shape))] if is_static(root.shape) else []),
        ]:
            terms += of_view(buffer, layout, start) or ()
        for term in terms:
            yield from term.operands if type(term) is Computed else [term]


def through(address: Address, frame: Shape, layout: Layout) -> Address | None:
    """For a layout in an array of the shape `frame`. None if its items are not evenly spaced."""
    if not layout.size:
        return (0,) * (len(layout.shape) + 1)
    axes = _joined(frame, address[1:])
    sizes = tuple(size for size, _ in axes)
    units = dense_strides(sizes)

    def coordinates(item: int) -> list[int]:
        return [item // unit % size for unit, size in zip(units, sizes, strict=True)]

    def distance(steps: Sequence[int]) -> Any:
        moves = (_later(operator.mul, n, axis[1]) for n, axis in zip(steps, axes, strict=True) if n)
        return _total(*moves)

    start, strides = coordinates(layout.offset), []
    lowest, highest = start.copy(), start.copy()
    picked = [(pick.size, pick.stride) for pick in layout.picks]
    for size, stride in [*zip(layout.shape, layout.strides, strict=True), *picked]:
        second = coordinates(layout.offset + stride) if size > 1 else start
        strides.append(distance(steps := list(map(operator.sub, second, start))))
        for axis, step in enumerate(steps):
            (lowest if step < 0 else highest)[axis] += step * (size - 1)
    if any(low < 0 for low in lowest) or any(map(operator.ge, highest, sizes)):
        return None
    rank = len(layout.shape)
    pairs = zip(layout.picks, strides[rank:], strict=True)
    moves = (_later(operator.mul, pick.position, stride) for pick, stride in pairs)
    return _total(address[0], distance(start), *moves), *strides[:rank]


def _joined(frame: Shape, strides: Sequence[Any]) -> list[tuple[int, Any]]:
    """The size and stride of each axis, with neighbours that have no gap between them as one."""
    axes: list[tuple[int, Any]] = []
    for size, stride in zip(frame, strides, strict=True):
        if size == 1:
            continue
        if axes and is_static((axes[-1][1], stride)) and axes[-1][1] == stride * size:
            size *= axes.pop()[0]
        axes.append((size, stride))
    return axes


def _indexed(
    backend: Backend, address: Address, shape: Sequence[Any], index: Sequence[Any]
) -> Address:
    offset, strides, axes = address[0], [], zip(shape, address[1:], strict=True)
    for part in index:
        size, stride = (1, 0) if part is None else next(axes)
        if type(part) is slice:
            step = 1 if part.step is None else part.step
            strides.append(_later(operator.mul, stride, step))
            part = _later(functools.partial(_first, backend), part.start, step, size)
        elif part is None:
            strides.append(0)
            continue
        offset = _total(offset, _later(operator.mul, part, stride))
    return offset, *strides, *(stride for _, stride in axes)


def _first(backend: Backend, start: Any, step: Any, size: Any) -> Any:
    """The position of a slice's first item, if it has one."""
    select = functools.partial(scalars.select, backend)
    if start is None:
        return select(step < 0, size - 1, 0)
    start = select(start < 0, start + size, start)
    return select(start < 0, 0, select(start >= size, size - 1, start))


def _total(*terms: Any) -> Any:
    return _later(lambda *values: sum(values), *terms)


def _later(function: Callable[..., Any], *terms: Any) -> Any:
    """`function(*terms)`. Traced ones may belong to a path that will be replayed."""
    if all(term is None or dims.is_whole(term) for term in terms):
        return function(*terms)
    parts = [term if type(term) is Computed else _as_computed(term) for term in terms]

    def compute(*operands: Any) -> Any:
        rest = iter(operands)
        return function(*(p.function(*itertools.islice(rest, len(p.operands))) for p in parts))

    return Computed(compute, tuple(operand for part in parts for operand in part.operands))


def _as_computed(term: Any) -> Computed:
    if term is None or dims.is_whole(term):
        return Computed(lambda: term, ())
    return Computed(lambda value: value, (term,))
