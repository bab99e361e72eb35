"""Which values are taken apart into arrays, and which outside arrays are inputs."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from converter.compiled.feedback import Feedback
from converter.compiled.hosted.lists import ListPacking
from converter.compiled.hosted.pandas import PandasPacking
from converter.compiled.hosted.streams import GeneratorPacking
from converter.compiled.hosted.structured import RecordPacking
from converter.guards.bundles import Packing
from converter.guards.framework import is_stageable
from converter.guards.paths import Node, Via
from converter.runtime.library.tabular import fields

#: Bytes. Comparing a smaller array costs about a microsecond, and its items can then be folded.
_LARGEST_CONSTANT = 1 << 13


def is_table(node: Node) -> bool:
    """Whether it is an outside array that the program should read where it lies."""
    array = node.value
    is_large = type(array) is np.ndarray and array.nbytes > _LARGEST_CONSTANT
    return is_large and node.parameter is None and is_stageable(array) and _is_users(node)


def packing_of(node: Node, feedback: Feedback) -> Packing | None:
    value = node.value
    if node.label in feedback.drawn and (packing := GeneratorPacking.of(value)):
        return packing
    if node.label in feedback.static or not _is_users(node):
        return None
    if type(value) is list:
        return ListPacking.of(node)
    kind = fields.type_of(value)
    return RecordPacking(kind) if kind else PandasPacking.of(value)


def _is_users(node: Node) -> bool:
    """Whether it is one lasting object, which no library holds."""
    return not node.is_in_library and all(each.path.via is not Via.COMPUTED for each in _way(node))


def _way(node: Node | None) -> Iterator[Node]:
    while node is not None:
        yield node
        node = node.parent
