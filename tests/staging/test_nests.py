"""A value behaves the same whichever container holds it."""

import functools
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from dataclasses import dataclass, field

import numpy as np
import pytest
from staging_cases import on_every_target, stages
from targets import Compiled, as_numpy, target_named

from converter import StagingError, convert, do_not_convert, function, to_python

Pair = namedtuple("Pair", "left right")


class Rows(list):
    pass


class Doubled(Pair):
    unit = "none"

    def __new__(cls, left, right):
        return super().__new__(cls, 2 * left, right)


@dataclass
class Record:
    value: object
    hidden: object = field(default=None, repr=False)


@functools.cache
def registered_class():
    @target_named("jax").jax.tree_util.register_pytree_node_class
    class Box:
        def __init__(self, value):
            self.value = value

        def tree_flatten(self):
            return [self.value], None

        @classmethod
        def tree_unflatten(cls, _, children):
            return cls(*children)

    return Box


CONTAINERS = {
    "named tuple": lambda x: Pair(x, None),
    "ordered dict": lambda x: OrderedDict(a=x),
    "default dict": lambda x: defaultdict(list, a=x),
    "deep": lambda x: [[[[[[(x,)]]]]]],
    "registered": lambda x: registered_class()(x),
}


@pytest.mark.parametrize("hold", CONTAINERS.values(), ids=CONTAINERS)
def test_a_framework_gets_a_copy_of_a_real_array(hold):
    jax = target_named("jax").jax
    add = jax.jit(lambda nest, x: jax.tree.leaves(nest)[0] + x)

    def f(x):
        spare = np.ones(2, np.float32)
        total = add(hold(spare), x)
        spare[0] = 7.0
        return total

    assert jax.jit(convert(f))(jax.numpy.ones(2)).tolist() == [2, 2]


def test_a_real_array_in_a_subclass_of_list():
    jax = target_named("jax").jax

    def f(x):
        spare = np.ones(2, np.float32)
        both = jax.numpy.stack(Rows([spare, x]))
        spare[0] = 7.0
        return both.sum()

    assert jax.jit(convert(f))(jax.numpy.ones(2)) == 4


@pytest.mark.parametrize("hold", CONTAINERS.values(), ids=CONTAINERS)
def test_a_result_that_is_one_of_several(hold):
    jax = target_named("jax").jax
    result = jax.jit(convert(lambda x: hold("up" if x > 0 else "down")))(1.0)
    assert jax.tree.leaves(to_python(result)) == ["up"]


def holding_itself(x):
    items = [x]
    items.append(items)
    return items


@pytest.mark.parametrize(
    "hold",
    [
        lambda x: Pair(x, "a"),
        lambda x: OrderedDict(a=x),
        lambda x: deque([x, 2], 3),
        lambda x: Record([x], hidden=x),
        lambda x: [[[[[[[[[{"a": (x,)}]]]]]]]]],
        holding_itself,
    ],
)
def test_the_text_of_a_container_has_its_traced_items(hold, capsys):
    jax = target_named("jax").jax
    jax.jit(convert(lambda x: print(hold(x), f"{hold(x)!r}")))(3)
    jax.effects_barrier()
    assert capsys.readouterr().out == f"{hold(3)} {hold(3)}\n"


def test_a_text_whose_order_is_traced_is_refused():
    def f(x):
        counts = Counter()
        counts["a"], counts["b"] = x, 5
        print(counts)

    with pytest.raises(StagingError, match="order of this text"):
        target_named("jax").jax.jit(convert(f))(3)


@stages(1.0, -1.0)
def test_tuples_are_compared_at_any_depth(xp, x):
    return 1 if ((((((x,),),),),),) < ((((((0.0,),),),),),) else 2


@stages(1.0, -1.0)
def test_a_merged_tuple_keeps_its_attributes(xp, x):
    if x > 0:
        pair = Doubled(x, x)
        pair.unit = x + 1
    else:
        pair = Doubled(-x, x)
        pair.unit = x - 1
    return pair.left, pair.unit


@on_every_target(targets=["torch-compile"])
def test_a_returned_tuple_is_not_constructed_twice(target):
    def f(xp, x):
        return Doubled(x if x > 0 else -x, x)  # Without a traced test dynamo runs the original.

    assert Compiled(target, f, [1.0])(3.0) == [6, 3]


def test_an_error_shows_a_traced_value_in_a_named_tuple():
    @function
    def f(x):
        if x < 0:
            raise ValueError(Pair(x, 1))
        return x

    with pytest.raises(ValueError) as caught:
        f(target_named("jax").tensor(as_numpy(-2.0)))
    assert caught.value.args == (Pair(-2.0, 1),)


class Model:
    base = 1.0

    @functools.cached_property
    def scale(self):
        return self.base * 3

    def shift(self):
        return 1.0


class Defaults:
    def __getattr__(self, name):
        if name != "scale":
            raise AttributeError(name)
        return 3.0


@stages(2.0, -2.0)
def test_an_assigned_cached_property(xp, x):
    model = Model()
    if x > 0:
        model.scale = 5.0
    return x * model.scale + getattr(model, "scale", 0.0)


@stages(2.0, -2.0)
def test_an_updated_cached_property(xp, x):
    model = Model()
    if x > 0:
        model.scale += x
    return x * model.scale


@stages(2.0, -2.0)
def test_a_deleted_cached_property(xp, x):
    model = Model()
    first = model.scale
    model.base = 2.0
    if x > 0:
        del model.scale
    return x * model.scale + first


@stages(3, 0)
def test_a_cached_property_that_a_loop_assigns(xp, n):
    model = Model()
    for _ in range(n):
        model.scale = model.scale + 1.0
    return model.scale


@do_not_convert
def set_scale(model):
    model.scale = 5.0


@do_not_convert
def get_scale(model):
    return model.scale


@stages(2.0, -2.0)
def test_a_cached_property_in_unconverted_code(xp, x):
    read, written = Model(), Model()
    if x > 0:
        x = x * get_scale(read)
        set_scale(written)
    return x * get_scale(read) * written.scale


@stages(2.0, -2.0)
def test_an_attribute_that_hides_a_method_or_a_default(xp, x):
    model, defaults = Model(), Defaults()
    if x > 0:
        model.shift, defaults.scale = (lambda: 7.0), 5.0
    return x * defaults.scale + model.shift()
