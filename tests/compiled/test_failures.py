"""A failed check is the user's own exception, and an outgrown capacity is tried again."""

import io
import itertools
import logging
import sys
import traceback
import warnings

import pytest
from frameworks_for_function import plain

from converter import function


class Diverged(ArithmeticError):
    def __init__(self, stage):
        super().__init__(f'it "diverged" in\nstage {stage}: é')
        self.stage = stage


def test_a_failed_check_has_the_users_class(xp):
    @function
    def checked(x):
        if x < 0:
            raise Diverged(2)
        assert x < 10, "too large"
        return x + 1

    for _ in range(2):
        with pytest.raises(Diverged) as failure:
            checked(xp.array(-1))
        assert type(failure.value) is Diverged and failure.value.stage == 2
        assert str(failure.value) == str(Diverged(2))
        with pytest.raises(AssertionError, match="too large"):
            checked(xp.array(11))
        assert plain(checked(xp.array(1))) == 2
    assert checked.trace_count == 1


def test_writes_before_a_raise_stay(xp, capsys):
    def step(x, state, is_broken):
        print("start")
        state["total"] = state["total"] + x
        if is_broken:
            state["missing"] += 1
        if x < 0:
            raise Diverged(2)
        state["last"] = x

    def history(run):
        state, seen = {"total": xp.array(0), "last": xp.array(0)}, []
        for x, is_broken in [(-1, False), (2, False), (-3, False), (4, True), (5, False)]:
            try:
                run(xp.array(x), state, is_broken)
            except (Diverged, KeyError) as error:
                seen.append(type(error))
            seen += map(plain, state.values())
        return seen, capsys.readouterr().out

    assert history(function(step)) == history(step)


@function
def announce(x):
    print("inner", end=" ")
    return x


def speak(x, state, file):
    print("one\ntwo", end=" ")
    print("error", file=sys.stderr)
    print("file", file=file)
    state["last"] = announce(x)
    try:
        for _ in range(2):
            logging.getLogger("speaker").warning("record")
            warnings.warn("warning", stacklevel=1)
        if x < 0:
            raise Diverged(2)
    finally:
        print("end")
        print("end", file=file)
        logging.getLogger("speaker").warning("end")


@pytest.mark.parametrize("is_hosted", [False, True])
def test_a_repeated_call_says_everything_once(xp, is_hosted, capsys, caplog):
    make = float if is_hosted else xp.array

    def history(run):
        state, file = {"last": make(0)}, io.StringIO()
        caplog.clear()
        with warnings.catch_warnings(record=True, action="always") as seen:
            for x in (-1, 2, -3):
                try:
                    run(make(x), state, file)
                except Diverged:
                    print("failed")
        warned = [str(x.message) for x in seen if x.filename == __file__]
        logged = [x.getMessage() for x in caplog.records if x.name == "speaker"]
        return capsys.readouterr(), file.getvalue(), logged, warned, float(state["last"])

    framework = type(xp).__name__.lower() if is_hosted else None
    assert history(function(speak, framework=framework)) == history(speak)


def test_a_call_that_may_be_repeated_prints_as_it_goes(xp):
    class Spy(io.TextIOBase):
        def write(self, text):
            callers.extend(frame.name for frame in traceback.extract_stack())

    @function
    def step(x):
        print("progress", file=file)
        state["last"] = x
        assert x > 0

    callers, file, state = [], Spy(), {"last": xp.array(0)}
    step(xp.array(1))
    assert callers and "holding" not in callers


def test_a_write_in_place_is_not_made_twice(xp):
    name, state = type(xp).__name__, {"last": xp.array(0)}
    if name == "Jax" and not hasattr(xp.jax, "new_ref"):
        pytest.skip("It has no references.")
    make = xp.jax.new_ref if name == "Jax" else xp.tf.Variable if name == "TensorFlow" else None
    total = make(xp.array(0)) if make else xp.array(0)

    @function
    def step(x):
        if name == "TensorFlow":
            total.assign_add(1.0)
        else:
            total[...] += 1
        state["last"] = x
        if x < 0:
            raise Diverged(2)

    for _ in range(2):
        with pytest.raises(Diverged) as failure:
            step(xp.array(-1))
        assert "may be lost" in failure.value.__notes__[-1]
    assert plain(total[...]) == (0 if name == "Torch" else 2)


@pytest.mark.parametrize("in_branch", [False, True])
def test_a_call_that_draws_is_not_repeated_with_other_numbers(xp, in_branch):
    if type(xp).__name__ == "Jax":
        pytest.skip("Its generators are values.")
    draw = xp.torch.rand if type(xp).__name__ == "Torch" else xp.tf.random.uniform
    state = {"last": xp.array(2)}

    @function
    def step(x):
        chance = (draw(()) if x > 0 else x) if in_branch else draw(())
        if chance < x:
            raise Diverged(2)
        state["last"] = chance

    for _ in range(20):
        state["last"] = xp.array(2)
        try:
            step(xp.array(0.5))
        except Diverged as error:
            assert plain(state["last"]) == 2 and "may be lost" in error.__notes__[-1]


def test_a_callback_is_not_made_twice(xp):
    name, state, calls = type(xp).__name__, {"last": xp.array(0)}, itertools.count()
    if name == "Torch":
        pytest.skip("It has no callbacks.")

    def count():
        next(calls)

    @function
    def step(x):
        xp.jax.debug.callback(count) if name == "Jax" else xp.tf.numpy_function(count, [], [])
        state["last"] = x
        if x < 0:
            raise Diverged(2)

    with pytest.raises(Diverged) as failure:
        step(xp.array(-1))
    assert next(calls) == 1 and "may be lost" in failure.value.__notes__[-1]


def test_an_error_that_only_a_check_finds_is_not_run_past(on_jax):
    state = {"last": on_jax.array(0)}

    @function(checks="all")
    def step(items, at):
        state["last"] = items[at]

    with pytest.raises(IndexError):
        step(on_jax.array([1, 2]), on_jax.array(5, "int32"))
    assert plain(state["last"]) == 0


def countdown(n):
    path = []
    while n > 0:
        path.append(n)
        n = n - 1
    return path


def test_a_list_that_grows_is_returned_as_a_list(xp):
    compiled = function(countdown)
    for n in (3, 200, 0):
        path = compiled(xp.array(n, "int32"))
        assert type(path) is list and list(map(int, path)) == countdown(n)
    assert compiled.trace_count <= 2


def test_a_given_capacity_is_a_limit(on_jax):
    with pytest.raises(RuntimeError, match="outgrew its capacity of 4"):
        function(countdown, capacity=4)(on_jax.array(5, "int32"))


def test_an_attempt_that_outgrows_its_capacity_has_no_effects(xp, capsys):
    name, state = type(xp).__name__, {"calls": xp.array(0)}
    total = xp.tf.Variable(0.0) if name == "TensorFlow" else xp.array(0)

    @function
    def counted(n, total):
        print("start")
        state["calls"] = state["calls"] + 1
        if name == "TensorFlow":
            total.assign_add(1.0)
        elif name == "Torch":
            total += 1
        return len(countdown(n))

    assert [int(counted(xp.array(n, "int32"), total)) for n in (200, 1, 2000)] == [200, 1, 2000]
    assert capsys.readouterr().out == "start\n" * 3 and plain(state["calls"]) == 3
    assert plain(total) == (0 if name == "Jax" else 3)


def test_one_of_several_results_is_an_ordinary_value(xp):
    @function
    def root(x):
        if x < 0:
            return None, "negative"
        return x**0.5, "fine"

    value, status = root(xp.array(4))
    assert (plain(value), status) == (2, "fine") and root(xp.array(-4)) == (None, "negative")
    assert root.trace_count == 1


def test_numpy_code_grows_lists_and_arrays_with_no_new_trace(on_jax):
    import numpy as np

    @function(framework="jax")
    def steps(n, width):
        path = countdown(n)
        return path, np.zeros(len(path)), np.array(path)[::2], np.ones(width)

    for n in (3, 5, 150):
        path, zeros, odd, ones = steps(n, 2)
        assert path == countdown(n) and set(map(type, path)) == {int}
        assert (zeros.shape, odd.tolist(), ones.shape) == ((n,), path[::2], (2,))
    assert steps.retraces == []


def test_a_test_of_a_python_number_keeps_the_order_of_prints(on_tensorflow, capsys):
    @function(framework="tensorflow")
    def step(x):
        print("before")
        assert x > 0
        print("after")

    for _ in range(30):
        step(1.0)
    assert capsys.readouterr().out == "before\nafter\n" * 30 and step.trace_count == 1
