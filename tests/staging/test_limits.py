"""The refusals and the differences that `docs/errors.md` and `docs/limits.md` list.

PYTEST_DONT_REWRITE: the programs' asserts are a user's.
"""

import contextlib
import itertools
import logging
import math
import time
import types
import zlib

import numpy as np
import pytest
from targets import Compiled, assert_stages, target_named

from converter import StagingError, convert, function, set_loop_options, to_python

ROW = [1.0, -2.0, 3.0]
OLDER = types.SimpleNamespace(value=1.0)
REFUSED = []


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


def refused_with(message, argument, target="jax", **options):
    """Lists a program that runs eagerly, and that this one target refuses."""

    def add(program):
        case = pytest.param(target, program, argument, message, options, id=program.__name__)
        REFUSED.append(case)

    return add


class Manager:
    def __init__(self, swallows):
        self.swallows = swallows

    def __enter__(self):
        pass

    def __exit__(self, *_):
        return self.swallows


@refused_with("Nothing proves that .* fits its capacity", 3, capacity=8, checks=False)
def growth_without_checks(xp, n):
    return len([i for i in range(n)])  # noqa: C416


@refused_with("it must keep one shape", ROW)
def a_rank_that_grows(xp, x):
    while x.sum() < 9:
        x = x[None] * 2
    return x.sum()


@refused_with("its items take more than 64 forms", 1)
def too_many_kinds_of_item(xp, n):
    return len([f"s{i}" for i in range(65) if n > i])


@refused_with("Test it with `if`, and use it in each branch", 1.0)
def entering_one_of_several(xp, x):
    with Manager(False) if x > 0 else contextlib.nullcontext():
        return x


@refused_with("is made from a traced value", 1.0)
def splitting_text(xp, x):
    return len(f"{x}".split("."))


@refused_with("whether a traced bool is the object True", ROW)
def identity_of_a_bool(xp, x):
    return (x[0] > 0) is True


@refused_with("is the same object as `OLDER`", 1.0)
def identity_of_an_object_that_may_be_new(xp, x):
    chosen = OLDER
    if x > 0:
        chosen = types.SimpleNamespace(value=x)
    return chosen is OLDER


@refused_with("holds a copy", ROW)
def a_write_to_what_a_growing_list_holds(xp, x):
    pair, kept = [x[0], x[1]], []
    if x[0] > 0:
        kept.append(pair)
    kept.append([x[1], x[2]])
    pair[0] = 7.0
    return kept[0][0]


@refused_with("`y` is deleted in this staged statement", 1.0)
def deleting_a_variable(xp, x):
    y = x
    if x > 0:
        del y
    else:
        del y
    with contextlib.suppress(NameError):
        return y
    return x


@refused_with("not one of the framework's arrays", 1.0)
def a_write_to_a_bytearray(xp, x):
    buffer = bytearray(2)
    if x > 0:
        buffer[0] = 1
    return x + buffer[0]


@refused_with("`await` is reached depends on a traced value.*cannot suspend", 1.0)
def awaiting(xp, x):
    async def one():
        return 1

    async def choose():
        if x > 0:
            return await one()

    with contextlib.suppress(StopIteration):
        choose().send(None)


@refused_with("cannot suspend", [1.0] * 1001)
def yielding_too_often_to_unroll(xp, x):
    def items():
        for item in x:
            yield 2 * item

    return sum(items())


@refused_with("would catch it", 1.0)
def except_star(xp, x):
    try:
        if x > 0:
            raise ValueError
    except* ValueError:
        x = -x
    return x


@refused_with("would catch it", 1.0)
def a_try_around_a_yield(xp, x):
    def items():
        try:
            yield x
            assert x < 0
        except AssertionError:
            pass

    return sum(items())


@refused_with("would swallow an exception", 1.0)
def a_manager_that_swallows(xp, x):
    try:
        with Manager(True):
            assert x < 0
    except AssertionError:
        x = -x
    return x


@refused_with("needs the contents of a traced value", 1.0)
def a_test_in_a_class_body(xp, x):
    class Sign:
        value = 1 if x > 0 else -1

    return Sign.value


@refused_with("The source of `<lambda>` is not available", 1.0)
def a_test_in_a_function_without_source(xp, x):
    return eval("lambda x: 1 if x > 0 else -1")(x)


@refused_with("has `unroll=False`, but a dict cannot be staged", 1.0)
def staging_a_loop_over_a_dict(xp, x):
    for _ in {"a": 1}:
        set_loop_options(unroll=False)
        x = x + 1
    return x


@refused_with("cannot print or log", 2, capacity=8)
def printing_in_a_recursion(xp, n):
    def depth(n):
        print(n)
        return 0 if n < 1 else depth(n - 1) + 1

    return depth(n)


@refused_with("calls itself under", 2, capacity=8)
def catching_around_a_recursion(xp, n):
    def depth(n):
        assert n > 0
        return depth(n - 1) + 1 if n > 0 else 0

    try:
        return depth(n)
    except AssertionError:
        return -1


@refused_with("does so in a `try`, a `with`", 2, capacity=8)
def recursion_in_a_with(xp, n):
    def depth(n):
        with Manager(False):
            return 0 if n < 1 else depth(n - 1) + 1

    return depth(n)


@refused_with("calls itself under", 2, capacity=8)
def recursion_in_a_loop_of_traced_length(xp, n):
    def count(n):
        total = 1
        for i in range(n):
            total += count(i)
        return total

    return count(n)


@refused_with("gives a new value each time", 1.0)
def the_clock_in_a_branch(xp, x):
    return time.time() if x > 0 else 0.0


@refused_with("gives a new value each time", 1.0)
def an_unseeded_generator_in_a_branch(xp, x):
    return np.random.default_rng().random() if x > 0 else 0.0


@refused_with("Move that to the `else`", ROW, "torch-export")
def out_after_a_caught_raise(xp, x):
    result = xp.zeros(3)
    try:
        assert x[0] > 0
        target_named("torch-export").torch.add(x, 1, out=result)
    except AssertionError:
        pass
    return result


@refused_with("`torch.vmap` and `torch.func` transforms cannot be staged", ROW, "torch-export")
def vmap_in_a_branch(xp, x):
    return target_named("torch-export").torch.vmap(xp.exp)(x) if x[0] > 0 else x


@refused_with("`append` cannot be staged", ROW, "torch-export")
def changing_a_tolist_of_traced_length(xp, x):
    x[x > 0].tolist().append(1.0)
    return x


@refused_with("The number of items here is traced", ROW, "torch-export")
def unpacking_a_traced_number_of_items(xp, x):
    first, _ = x[x > 0].chunk(2)
    return first


@refused_with("is needed outside it", ROW, "torch-export")
def appending_a_size_that_the_branch_decides(xp, x):
    kept = []
    if x[0] > 0:
        kept.append(x[x > 0])
    return len(kept)


@refused_with("gives a new value each time", 1.0, "torch-compile")
def the_clock_on_every_path(xp, x):
    now = time.time()
    return x * now if x > 0 else x


@pytest.mark.filterwarnings("ignore:Dynamo does not know")
@pytest.mark.parametrize(("target", "program", "argument", "message", "options"), REFUSED)
def test_refused(target, program, argument, message, options):
    program(target_named(target).xp, target_named(target).tensor(argument))
    with pytest.raises(Exception if target == "torch-compile" else StagingError, match=message):
        Compiled(target, program, [argument], **options)


def test_an_assignment_to_a_variable_after_a_caught_raise_is_refused():
    variable = pytest.importorskip("tensorflow").Variable(0.0)

    def program(xp, x):
        try:
            assert x > 0
            variable.assign(1.0)
        except AssertionError:
            pass
        return x

    with pytest.raises(StagingError, match="Move that to the `else`"):
        Compiled("tensorflow", program, [1.0])


def test_a_loop_that_only_an_exception_ends_is_not_unrolled_for_ever(monkeypatch):
    monkeypatch.setattr("converter.runtime.core.catching._MOST_CONTINUATIONS", 5)

    def program(xp, x):
        try:
            for _ in (step for step in itertools.count()):
                assert x > 1
                x = x / 2
        except AssertionError:
            return x

    with pytest.raises(StagingError, match="This loop may be endless"):
        Compiled("jax", program, [9.0])


def test_how_many_alternatives_a_variable_can_have():
    def in_a_loop(count):
        following = {f"s{i}": f"s{(i + 1) % count}" for i in range(count)}

        def program(xp, n):
            name = "s0"
            for _ in range(n):
                name = following[name]
            return name

        return program

    def picked(count):
        names = [f"s{i}" for i in range(count)]
        return lambda xp, n: names[n].upper()

    for make, most in (in_a_loop, 16), (picked, 64):
        assert_stages("jax", make(most), [(3,), (15,)])
        with pytest.raises(StagingError, match="too many Python objects"):
            Compiled("jax", make(most + 1), [3])


def test_a_refusal_keeps_the_librarys_error_as_its_cause(jax):
    with pytest.raises(StagingError, match="bytes-like") as caught:
        function(lambda x: zlib.crc32(x), framework="jax")(np.ones(2))
    assert type(caught.value.__cause__) is TypeError


def test_which_errors_of_numbers_a_handler_catches(jax):
    def guarded(operation):
        def program(x):
            try:
                return operation(x)
            except (OverflowError, ValueError):
                return -1

        return function(program, framework="jax")

    assert guarded(math.exp)(800.0) == -1
    with pytest.raises(OverflowError, match="does not fit int64"):
        guarded(lambda n: n * n)(2**40)
    with pytest.raises(ValueError, match="complex"):
        guarded(lambda x: x**0.5)(-4.0)
    assert guarded(lambda x: complex(x) ** 0.5)(-4.0) == pytest.approx(2j)


def test_a_step_of_one_is_checked_unless_the_program_cannot_raise(jax):
    @jax.jit
    @convert
    def count_on(start, x):
        count = int(start)
        while x > 1:
            x, count = x / 2, count + 1
        return count

    start = np.int32(2**31 - 2)
    with pytest.raises(Exception, match="does not fit int32"):
        jax.block_until_ready(count_on(start, 9.0))
    assert jax.export.export(count_on)(start, 9.0).call(start, 2.0) == 2**31 - 1


def test_a_variable_with_several_types_raises_where_the_wider_would_differ(jax):
    def written(x):
        chosen = x.copy() if x[0] > 0 else x / 2
        chosen[0] = 1.5
        return chosen[0]

    def multiplied(x):
        total = 5.0
        for _ in range(-x[0]):
            total = total + x
        return np.dot(total, x)

    for program, message in (written, "another dtype"), (multiplied, "narrower type"):
        compiled, good = function(program, framework="jax"), np.array([-1, 2])
        assert compiled(good) == program(good)
        with pytest.raises(ValueError, match=message):
            compiled(-good)


def test_a_frameworks_array_keeps_its_own_meaning(jax):
    def program(x, i, n):
        x[0] = 9.0
        x[i] = 5.0
        return x, x[i], n + 1

    x, most = jax.numpy.array(ROW), jax.numpy.int32(2**31 - 1)
    written, item, wrapped = jax.jit(convert(program))(x, 7, most)
    assert (written.tolist(), item, wrapped) == ([9, -2, 3], 3, -(2**31))
    assert x.tolist() == ROW


def test_a_set_of_traced_numbers_is_in_ascending_order(jax):
    compiled = function(lambda n: list({16 - 7 * i for i in range(n)}), framework="jax")
    assert compiled(3) == [2, 9, 16]


def test_under_an_outer_jit_a_capacity_is_not_enlarged(jax):
    def count(n):
        items = []
        for i in range(n):
            items.append(i)
        return len(items)

    with pytest.raises(Exception, match="outgrew its capacity"):
        jax.block_until_ready(jax.jit(function(count))(500))
    assert jax.jit(function(count, capacity=500))(500) == 500


def test_the_strides_of_an_argument_with_gaps_are_refused(jax):
    with pytest.raises(StagingError, match="has gaps"):
        function(lambda x: x.strides, framework="jax")(np.ones(6)[::2])


def test_a_tuple_grows_and_a_list_is_extended(jax):
    def program(n):
        items, pairs = (), []
        for i in range(n):
            items += (i,)
            pairs.extend([i, -i])
        return (items + (7,))[1:], sum(items), pairs

    compiled = jax.jit(convert(program, capacity=8))
    assert [to_python(compiled(n)) for n in (0, 3)] == [program(0), program(3)]


def test_extra_holds_no_traced_value(jax, caplog):
    def program(x):
        if x > 0:
            logging.getLogger("solver").error("at %s", x, extra={"level_of_x": x})
        return x

    jax.jit(convert(program))(2.0).block_until_ready()
    (record,) = caplog.records
    assert (record.getMessage(), record.level_of_x) == ("at 2.0", "<traced value>")
