"""Checks as values, and ordered prints. PYTEST_DONT_REWRITE: the programs' asserts are a user's."""

import pickle

import numpy as np
import pytest

from converter import StagingError, convert, function
from converter.backends.failures import Check
from converter.backends.values import Message

jax = pytest.importorskip("jax")
jnp, lax = jax.numpy, jax.lax

from converter.frameworks.jax import BACKEND  # noqa: E402

FAILED = jax.errors.JaxRuntimeError


def callbacks(function, *arguments):
    return jax.jit(function).lower(*arguments).as_text().count("python_cpu_callback")


def raises(message, function, *arguments):
    with pytest.raises(Exception, match=message):
        jax.block_until_ready(function(*arguments))


def everywhere(x, n):
    assert x != 1, "at the start"
    for _ in range(3):
        assert x != 2, "in a range"
    for value in jnp.arange(3.0, 5.0):
        if x > 0:
            assert x != value, "in a scan"
    while n > 0:
        n -= 1
        if x == 5 + n:
            raise ValueError("in a while")
    assert not 0 < x < 9, "at the end"
    return x * x


def test_one_callback_reports_the_first_failure():
    run = jax.jit(convert(everywhere))
    assert callbacks(run, 0.0, 2) == 1
    assert run(10.0, 2) == 100
    for x, message in enumerate(["start", "range", "scan", "scan", "while", "while", "end"], 1):
        raises(message, run, float(x), 2)


def test_the_program_does_not_grow_with_the_lanes():
    run = jax.jit(jax.vmap(convert(everywhere), (0, None)))
    few, many = (run.lower(jnp.zeros(n), 2).as_text() for n in (2, 512))
    assert few.count("\n") == many.count("\n") and many.count("python_cpu_callback") == 1
    raises("in a while", run, jnp.array([10.0, 6.0, 1.0]), 2)


def test_a_check_survives_a_gradient():
    for run in (jax.jit(jax.grad(convert(everywhere))), jax.grad(jax.jit(convert(everywhere)))):
        assert run(10.0, 2) == 20
        raises("in a scan", run, 3.0, 2)


def test_a_jitted_callee_on_a_path_not_taken_does_not_fail():
    @jax.jit
    @convert
    def root(x):
        assert x >= 0, "negative"
        return jnp.sqrt(x)

    @convert
    def f(x):
        return root(x) if x > -5 else x

    run = jax.jit(jax.vmap(f))
    assert run(jnp.array([4.0, -9.0])).tolist() == [2, -9]
    raises("negative", run, jnp.array([4.0, -1.0]))


def test_a_loop_does_not_spin_on_what_was_refused():
    def f(x, step, is_strict):
        if is_strict:
            assert step > 0, "before"
        for _ in jnp.arange(2):
            while x > 0:
                assert step != 0, "inside"
                x -= step
        if x > -9:
            while x < 0:
                x += step
        return x

    run = jax.jit(convert(f))
    raises("before", run, 1.0, -1.0, True)
    raises("inside", run, 1.0, 0.0, False)
    raises("before", jax.vmap(run, (None, 0, None)), 1.0, jnp.array([1.0, -1.0]), True)


def test_a_check_leaves_a_shared_loop_test_shared():
    def f(x, limit):
        t = 0.0
        while t < limit:
            assert x > 0
            t, x = t + 0.5, x * 2
        return t

    assert jax.jit(jax.vmap(convert(f), (0, None), None))(jnp.ones(3), 2.0) == 2


def test_function_needs_no_callback_even_inside_jaxs_own_control_flow():
    @convert
    def step(x):
        assert x < 100, "too large"
        return x * 2

    @function
    def f(x):
        x = jax.checkpoint(jax.jit(step))(x)
        x = lax.cond(x > 0, step, jnp.abs, x)
        x = lax.scan(lambda x, _: (step(x), None), x, length=2)[0]
        return lax.while_loop(lambda x: step(x) < 80, step, x)

    assert f(jnp.float32(1)) == 64 and callbacks(f, jnp.float32(1)) == 1
    for x in (100, 50, 25, 10):
        with pytest.raises(AssertionError, match="too large") as caught:
            f(jnp.float32(x))
        assert "callback" not in str(caught.value).lower()
    raises("too large", jax.jit(jax.jacfwd(f)), jnp.float32(100))


def test_an_optional_check_is_left_out_of_an_export():
    def f(x):
        BACKEND.check(x > 0, Message(Check("ours", is_users=False, is_optional=True)))
        return x * 2

    run = jax.jit(f)
    raises("ours", run, -1.0)
    exported = jax.export.export(run)(1.0)
    assert exported.call(-1.0) == -2 and not exported.unordered_effects


class Rejected(OSError):
    def __init__(self, code, *, hint):
        super().__init__(code, "rejected")
        self.hint = hint


def test_the_exception_is_the_users():
    error = Check("where", Rejected(7, hint="retry")).exception(FAILED)
    assert type(error) is Rejected
    assert (error.errno, error.hint, error.__notes__) == (7, "retry", ["where"])
    copied = pickle.loads(pickle.dumps(Check("where", KeyError("k")).exception(FAILED)))
    assert type(copied) is KeyError and copied.args == ("k",)


def test_prints_come_in_order(capfd):
    def f(x):
        n = x[0, 0] * 4
        while n > 1:
            n = n / 2
            print("loop", n)
        print("done", x[0, 0])
        return n * x.sum()

    for run in (jax.jit(convert(f)), jax.jit(jax.grad(convert(f)))):
        run(jnp.ones((3, 3)))
        jax.effects_barrier()
        assert capfd.readouterr().out == "loop 2.0\nloop 1.0\ndone 1.0\n"
    batched = jax.vmap(convert(f))
    jax.jit(batched)(np.stack([np.full((3, 3), 0.5), np.ones((3, 3))]))
    jax.effects_barrier()
    assert capfd.readouterr().out == "loop 1.0\nloop 2.0\nloop 1.0\ndone 0.5\ndone 1.0\n"
    assert callbacks(batched, jnp.ones((64, 3, 3))) == 2


def test_a_constant_print_in_a_differentiated_scan_is_not_hoisted(capfd):
    def f(xs):
        total = 0.0
        for x in xs:
            print("step")
            total += x * x
        return total

    jax.jit(jax.grad(convert(f)))(jnp.ones(3))
    jax.effects_barrier()
    assert capfd.readouterr().out == "step\n" * 3


class OutOfRange(ValueError):
    def __init__(self, value, limit):
        super().__init__(f"{value:.1f} is above {limit}")
        self.value = value


def test_function_raises_the_users_error_with_the_values_of_the_first_failure():
    def total(xs):
        result = 0.0
        for x in xs:
            if x > 5:
                raise OutOfRange(x, 5)
            result += x
        return result

    xs = jnp.array([1.0, 7.25, 9.0])
    with pytest.raises(OutOfRange) as caught:
        function(total)(xs)
    assert (str(caught.value), caught.value.value) == ("7.2 is above 5", 7.25)
    lanes = jnp.stack([jnp.ones(3), xs[::-1], xs])
    raises("OutOfRange: 9.0 is above 5", jax.jit(jax.vmap(convert(total))), lanes)


def test_checks_stop_an_export():
    def pick(i):
        return [4.0, 5.0][i]

    assert jax.export.export(jax.jit(convert(pick, checks=False)))(0).call(1) == 5
    raises("IndexError", jax.jit(convert(pick)), 2)
    with pytest.raises(IndexError):
        function(pick)(jnp.int32(2))
    with pytest.raises(StagingError, match=r"(?s)at the start.*checks=False"):
        jax.export.export(jax.jit(convert(everywhere)))(0.0, 2)


def test_checks_in_jitted_callees_and_jaxs_loops_join_the_one_callback():
    def step(x, _=None):
        assert x < 100, "too large"
        return x * 2, None

    jitted = jax.jit(step)

    @convert
    def f(x):
        assert x != 200, "first"
        x = jitted(jitted(x)[0])[0]
        return lax.scan(step, x, length=3)[0]

    assert jax.jit(f)(1.0) == 32 and callbacks(f, 1.0) == 1
    raises("first", jax.jit(f), 200.0)
    raises("too large", jax.jit(f), 10.0)


def checked_print(x):
    assert x > 0, "not positive"
    print("passed", x)
    return x


def test_nothing_is_printed_after_a_failure(capfd):
    run = function(checked_print)
    run(jnp.float32(1))
    with pytest.raises(AssertionError, match="not positive"):
        run(jnp.float32(-1))
    jax.effects_barrier()
    assert capfd.readouterr().out == "passed 1.0\n"


def test_a_mapped_lax_cond_checks_idle_lanes_unless_its_caller_is_converted():
    @convert
    def root(x):
        assert x > 0, "not positive"
        return jnp.sqrt(x)

    def caller(x):
        return lax.cond(x > 0, root, jnp.abs, x)

    xs = jnp.array([4.0, -1.0])
    raises("not positive", jax.jit(jax.vmap(caller)), xs)
    assert jax.jit(jax.vmap(convert(caller)))(xs).tolist() == [2, 1]


def test_function_inside_shard_map_raises_jaxs_error():
    def f(x):
        assert x[0] > 0, "not positive"
        return x

    spec = jax.sharding.PartitionSpec("d")
    mesh = jax.make_mesh((1,), ("d",), axis_types=(jax.sharding.AxisType.Auto,))
    run = jax.jit(jax.shard_map(function(f), mesh=mesh, in_specs=spec, out_specs=spec))
    assert run(jnp.ones(1)) == 1
    with pytest.raises(FAILED, match="not positive"):
        run(-jnp.ones(1)).block_until_ready()


def test_only_the_users_checks_are_effects_which_slow_jaxs_dispatch():
    def asserts(i):
        assert i < 2
        return i

    assert jax.make_jaxpr(convert(asserts))(0).effects
    assert not jax.make_jaxpr(convert(lambda i: [4.0, 5.0][i]))(0).effects


@pytest.mark.parametrize(
    ("operation", "good", "bad", "error"),
    [
        (lambda x: abs(x), -127, -128, OverflowError),
        (lambda x: 7 % x, 2, 0, ZeroDivisionError),
        (lambda x: x.astype("float32") ** -1.0, 2, 0, ZeroDivisionError),
    ],
)
def test_all_checks_on_an_array(operation, good, bad, error):
    run = function(operation, checks="all")
    assert run(jnp.int8([good, good])).tolist() == [float(operation(jnp.int8(good)))] * 2
    with pytest.raises(error):
        run(jnp.int8([good, bad]))


def test_all_checks_let_unsigned_integers_wrap():
    assert function(lambda x: x + x, checks="all")(jnp.uint8(200)) == 144
