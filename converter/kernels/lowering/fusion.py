"""Decides which arrays are worth storing. Any other is computed where its items are used."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable

from converter.kernels.ir.graph import Block, Loop, Node, Operation, Value, uniform, users_in
from converter.kernels.ir.operations import ELEMENTWISE, FROM_C
from converter.kernels.lowering.folds import FOLDS, SEARCHES
from converter.kernels.lowering.recipes import RECIPES
from converter.sizes import dims

#: So much work for each item is cheaper to do twice than to store.
_CHEAP = 2
#: What the tangents share with their values would be stored, and then copied to a tape.
_CHEAP_IN_REVERSE = 7
_COSTLY = FROM_C | FOLDS | {*SEARCHES, "div", "rem", "sqrt", "rsqrt", "logistic"}
#: The longest chain of operations in one loop, which bounds both recursion and code.
_DEEPEST = 40
#: A row that is repeated so often is copied, if the array that it lies in is being replaced.
_OFTEN = 8


def worth_storing(block: Block, is_final: bool) -> set[Value]:
    cheap = _CHEAP if is_final else _CHEAP_IN_REVERSE
    recipes = [node for node in block.nodes if isinstance(node, Operation) and _is_recipe(node)]
    users, stored = users_in(block), set[Value]()
    costs: dict[Value, int] = defaultdict(int)
    depths: dict[Value, int] = defaultdict(int)
    for node in recipes:
        output, arrays = node.output, [value for value in node.inputs if value.size > 1]
        shared = [x for x in arrays if x in stored or costs[x] > cheap and len(users[x]) > 1]
        costs[output] = _own_cost(node) + sum(costs[x] for x in set(arrays) - set(shared))
        depths[output] = 1 + max((depths[x] for x in arrays if x not in stored), default=0)
        if depths[output] > _DEEPEST:
            stored.add(output)
    # For each array: the ways in which loops go through it, and whether one comes back to an item.
    walks: dict[Value, set[Hashable]] = defaultdict(set)
    repeated: set[Value] = set()
    for slot, value in enumerate(block.results):
        walks[value].add(slot)
    is_recipe = set[Node](recipes)
    for each in reversed(block.nodes):
        own: set[Hashable] = {each}
        again = isinstance(each, Loop)
        if each in is_recipe:
            assert isinstance(each, Operation)
            output = each.output
            free = 0 if output in repeated else cheap if len(walks[output]) > 1 else math.inf
            if costs[output] > free and not _rearranges_trimmed(each):
                stored.add(output)
            if _is_repeated_row(each, users[output], block):
                stored.add(output)
            if output not in stored:
                own, again = set(list(walks[output])[:2]), output in repeated
        for value in each.uses():
            is_in_step = isinstance(each, Operation) and each.name in ELEMENTWISE | {"trim"}
            walks[value] |= own if is_in_step else {(walk, each) for walk in own}
            is_first_state = isinstance(each, Loop) and value in each.initial
            if again and not is_first_state or _comes_back(each, value):
                repeated.add(value)
    return stored


def _items(array: Value) -> int:
    return dims.usual(array.size)


def _is_recipe(node: Operation) -> bool:
    is_lazy = node.name in RECIPES or node.name in FOLDS or node.name in SEARCHES
    return is_lazy and node.output.size > 1


def _rearranges_trimmed(node: Operation) -> bool:
    """It is better to store the trimmed array, of which only the real items are computed."""
    if node.name == "trim" or _own_cost(node):
        return False
    sources = [x for x in node.inputs if x.size > 1 and not _is_of_positions(x)]
    makers = [x.maker for x in sources if uniform(x) is x]
    return bool(makers) and all(
        maker and _is_recipe(maker) and (maker.name == "trim" or _rearranges_trimmed(maker))
        for maker in makers
    )


def _own_cost(node: Operation) -> int:
    if _is_of_positions(node.output):
        return 0
    if node.name.startswith("reduce_") and _items(node.inputs[0]) <= _CHEAP * _items(node.output):
        return 1
    if node.name in _COSTLY or node.name in ("abs", "mul") and node.inputs[0].dtype.kind == "c":
        return 8
    if node.name in ("concatenate", "stack"):
        return len(node.inputs)
    if node.name == "select_n" and _is_of_positions(node.inputs[0]):
        return 0  # A mask is the one to store if what it masks is, since only its real items are.
    return int(node.name in ELEMENTWISE)


def _is_of_positions(value: Value) -> bool:
    """Whether it is integers or flags that come from positions and scalars alone."""
    pending, seen = [value], {value}
    while pending and len(seen) < _DEEPEST:
        maker = (each := pending.pop()).maker
        if each.size == 1:
            continue
        if maker is None or maker.name not in RECIPES or each.dtype.kind not in "biu":
            return False
        pending += [x for x in maker.inputs if x not in seen]
        seen.update(maker.inputs)
    return not pending


def _comes_back(node: Node, value: Value) -> bool:
    if not isinstance(node, Operation) or not node.outputs:
        return False
    if node.name == "dot_general":
        left, right = node.inputs
        (summed, _), (batch, _) = node.params["dimension_numbers"]
        other = right if value is left else left
        return len(other.shape) > len(summed) + len(batch)
    spreads = node.name in ELEMENTWISE or node.name in ("broadcast", "gather")
    return node.name in SEARCHES or spreads and _items(node.output) > _items(value)


def _is_repeated_row(node: Operation, users: list[Node | None], block: Block) -> bool:
    """As in `a[:] = f(a, a[k])`, where the new `a` could otherwise not be written in place."""
    if node.name != "read" or node.inputs[0].depth < block.depth:
        return False
    return any(
        isinstance(user, Operation)
        and user.name == "broadcast"
        and _items(user.output) >= _OFTEN * _items(node.output)
        for user in users
    )
