"""PYTEST_DONT_REWRITE: the programs' asserts are a user's."""

import functools
import os
import queue
import subprocess
import sys
import textwrap
import warnings

import numpy as np
import pytest
from sources import define

from converter import StagingError, convert, do_not_convert, set_loop_options

jax = pytest.importorskip("jax")
jnp = jax.numpy


def branch(x):
    if x > 0:
        y = jnp.sqrt(x) * x
    else:
        y = jnp.log(-x + 1) / (x - 4)
    return y


def large_branch(x):
    values = jnp.arange(2000.0) * x
    if x > 0:
        values = jnp.sqrt(values + x)
    return jnp.mean(values)


def array_loop(x):
    total = 0
    for weight in jnp.arange(4.0) * x:
        if weight > 3:
            continue
        total += jnp.sin(weight) * x
    return total


def bounded_for(x):
    for _ in range(20):
        if x < 1:
            break
        x = jnp.sqrt(x - 1) * 1.5
    return x


def bounded_while(x):
    while x > 1:
        set_loop_options(maximum_iterations=20)
        x = jnp.log(x - 1) * 2
    return x


def early_return(x):
    for scale in (1.0, 2.0):
        if x * scale < 3:
            return x**3
        x = jnp.sqrt(x - 1)
    return x


def unbounded(x):
    while x > 1:
        x = x / 3
    return x


DIFFERENTIABLE = [
    branch,
    large_branch,
    array_loop,
    bounded_for,
    bounded_while,
    early_return,
    unbounded,
]
POINTS = jnp.array([-2.0, 0.5, 1.7, 4.0, 30.0])


@pytest.mark.parametrize("function", DIFFERENTIABLE)
def test_gradients_equal_eager(function):
    expected = [jax.grad(function)(x) for x in POINTS]
    converted = convert(function)
    for gradient in (
        jax.jit(jax.grad(converted)),
        jax.grad(jax.jit(converted)),
        jax.jit(jax.grad(jax.checkpoint(converted))),
        jax.jit(jax.jacfwd(converted)),
    ):
        np.testing.assert_allclose([gradient(x) for x in POINTS], expected, rtol=1e-4)
    np.testing.assert_allclose(jax.vmap(jax.grad(converted))(POINTS), expected, rtol=1e-4)
    summed = jax.grad(lambda xs: jax.vmap(converted)(xs).sum())
    np.testing.assert_allclose(jax.jit(summed)(POINTS), expected, rtol=1e-4)


def test_second_derivative_of_a_bounded_loop():
    second = jax.jit(jax.grad(jax.grad(convert(bounded_for))))
    np.testing.assert_allclose(second(30.0), jax.grad(jax.grad(bounded_for))(30.0), rtol=1e-4)


def test_checks_fire_only_in_lanes_that_reach_them():
    @convert
    def f(x):
        if x > 0:
            assert x < 10, "too large"
            while x < 5:
                if x < 0:
                    raise ValueError("never")
                x = x * 2
        elif x < -50:
            raise ValueError("too small")
        return x

    for batched in (jax.jit(jax.vmap(f)), jax.vmap(jax.jit(f)), jax.vmap(f)):
        assert batched(jnp.array([-20.0, 1.0, 7.0])).tolist() == [-20, 8, 7]
        for bad, message in ((20.0, "too large"), (-60.0, "too small")):
            with pytest.raises(Exception, match=message):
                batched(jnp.array([1.0, bad])).block_until_ready()


def test_prints_keep_their_order_and_skip_idle_lanes(capfd):
    @convert
    def f(n):
        print("start", [n, "x"])
        while n > 0:
            print("n is", n)
            n -= 1
        print("end", n)

    jax.jit(f)(2)
    jax.effects_barrier()
    assert capfd.readouterr().out == "start [2, 'x']\nn is 2\nn is 1\nend 0\n"
    jax.vmap(f)(jnp.array([0, 1]))
    jax.effects_barrier()
    assert capfd.readouterr().out.count("n is") == 1


def test_export_without_checks():
    def f(x):
        assert x > 0
        return bounded_while(x)

    exported = jax.export.export(jax.jit(convert(f, checks=False)))(1.0)
    np.testing.assert_allclose(exported.call(30.0), bounded_while(30.0), rtol=1e-5)


def test_no_tracer_leaks():
    with jax.checking_leaks():
        for function in DIFFERENTIABLE:
            np.testing.assert_allclose(jax.jit(convert(function))(4.0), function(4.0), rtol=1e-5)


def test_an_inner_jit_does_not_capture_the_path():
    @jax.jit
    @convert
    def inner(x):
        assert x > 0
        return x

    @convert
    def outer(x):
        return inner(x) if x > 1 else x

    assert (jax.jit(outer)(2.0), inner(3.0), jax.jit(lambda x: outer(x) + 1)(2.0)) == (2, 3, 3)


def test_functions_handed_to_jax_are_converted():
    def step(total, x):
        if x > 0:
            total = total + x
        return total, x if x > 0 else -x

    @convert
    def f(xs):
        return (
            jax.lax.scan(step, 0.0, xs)[0],
            jax.lax.map(branch, xs),
            jax.vmap(jax.grad(branch))(xs),
            jax.tree.map(branch, {"a": xs[0]})["a"],
            jax.lax.switch(0, [branch, early_return], xs[3]),
        )

    total, mapped, gradients, first, switched = jax.jit(f)(POINTS)
    np.testing.assert_allclose([total, first, switched], [36.2, branch(-2.0), 8], rtol=1e-5)
    np.testing.assert_allclose(mapped, [branch(x) for x in POINTS], rtol=1e-5)
    np.testing.assert_allclose(gradients, [jax.grad(branch)(x) for x in POINTS], rtol=1e-5)


def test_convert_above_jax_decorators():
    @convert
    @jax.jit
    def jitted(x):
        return x if x > 0 else -x

    batched = convert(jax.vmap(branch))
    assert jitted(-2.0) == 2
    np.testing.assert_allclose(batched(POINTS), [branch(x) for x in POINTS], rtol=1e-5)


def test_jitted_callee_is_converted():
    @functools.partial(jax.jit, static_argnames="power")
    def helper(x, power):
        return x ** len(power) if x > 0 else -x

    assert jax.jit(convert(lambda x: helper(x, power="abc")))(2.0) == 8


def test_random_keys_are_carried():
    def f(key, limit):
        total, draws = 0.0, 0
        while total < limit:
            key, subkey = jax.random.split(key)
            if draws % 2:
                last = subkey
                total += jax.random.uniform(last)
            draws += 1
        return total, draws

    key = jax.random.key(0)
    np.testing.assert_allclose(jax.jit(convert(f))(key, 3.0), f(key, 3.0), rtol=1e-6)


def test_registered_pytrees():
    @jax.tree_util.register_pytree_node_class
    class Pair:
        def __init__(self, first, second):
            self.first, self.second, self.token = first, second, object()

        def tree_flatten(self):
            return (self.first, self.second), None

        @classmethod
        def tree_unflatten(cls, _, children):
            return cls(*children)

    def f(n):
        pair = Pair(0, 1)
        for _ in range(n):
            pair = Pair(pair.second, pair.first + pair.second)
        return pair

    assert jax.jit(convert(f))(10).first == 55


def test_item_writes_outside_jit():
    @convert
    def f(values):
        alias, counts = values, np.zeros(2)
        values[0], values[2] = values[2], values[0]
        values[1:] += 10
        counts[0] = 1
        with warnings.catch_warnings(action="error"):
            values[0] = 7.9
        return alias, counts

    alias, counts = f(jnp.arange(3))
    assert alias.tolist() == [7, 11, 10] and type(counts) is np.ndarray
    with pytest.raises(IndexError):
        f(jnp.arange(3)[:0])


def test_copies_are_not_aliases():
    def f(values):
        converted, flat = values.astype(values.dtype), values.flatten()
        values[0] = 9
        return converted[0], flat[0]

    assert jax.jit(convert(f))(jnp.arange(3)) == (0, 0)


@pytest.mark.parametrize(
    "view", ["x.T", "x.reshape(4)", "jnp.ravel(x)", "x[:, 0]", "[row for row in x][0]"]
)
def test_views_are_refused(view):
    f = define(f"def f(x):\n    view = {view}\n    view[0] = 1\n    return x", jnp=jnp)
    for run in (convert(f), jax.jit(convert(f))):
        with pytest.raises(StagingError, match="`x` may share"):
            run(jnp.zeros((2, 2)))


def test_numpy_array_written_with_traced_values():
    def f(x, n):
        out, table = np.zeros(3, np.float32), np.array([5.0, 6.0, 7.0])
        for i in range(n):
            out[i] = x * table[i]
        return out

    assert jax.jit(convert(f))(2.0, 2).tolist() == [10, 12, 0]


def test_dtypes_follow_python_numbers():
    def f(x, n):
        scale = 1.0
        for i in range(n):
            scale = scale / 2
            x = x * scale + i
        return x

    assert jax.jit(convert(f))(jnp.ones(2, jnp.bfloat16), 2).dtype == jnp.bfloat16


def test_an_array_loop_with_append_is_one_scan():
    def f(xs):
        outputs, total = [], 0.0
        for x in xs:
            total = total * 0.5 + x
            outputs.append(total)
        return jnp.stack(outputs)

    text = jax.export.export(jax.jit(convert(f)))(jnp.ones(2000)).mlir_module()
    assert text.count("stablehlo.while") == 1 and text.count("stablehlo.") < 100


@pytest.mark.parametrize(
    "header",
    [
        "for i{0} in range(n):",
        "i{0} = 0\nwhile i{0} < n:\n    i{0} += 1",
        "i{0} = 0\nwhile True:\n    i{0} += 1\n    if i{0} > n: break",
        "for i{0} in range(9):\n    if i{0} >= n: break",
        "old{0} = None\nfor i{0} in range(n):\n    old{0} = x if old{0} is None else old{0} + x",
    ],
)
@pytest.mark.parametrize("is_numpy_code", [False, True])
def test_tracing_does_not_double_with_each_level(header, is_numpy_code):
    def traces(depth):
        body = "inner = x * counted(" + " + ".join(f"i{level}" for level in range(depth)) + ")"
        for level in range(depth):
            loop = textwrap.indent(f"{body}\ns{level} += inner", "    ")
            body = f"s{level} = 0\n{header.format(level)}\n{loop}\ninner = s{level}"
        count = queue.SimpleQueue()  # Its state is in C, so a change is not undone.
        counted = do_not_convert(lambda: count.put(None) or 1)
        source = f"def f(x, n):\n{textwrap.indent(body, '    ')}\n    return inner"
        f = define(source.replace("counted(", "int(counted()) * ("), counted=counted)
        got = jax.jit(convert(f, numpy=is_numpy_code and "32-bit"))(jnp.ones(3), 2)
        np.testing.assert_allclose(got, f(np.ones(3), 2))
        return count.qsize() - 2**depth  # The others are from the run on NumPy.

    assert 0 < traces(6) <= 2.5 * traces(4)


def test_a_sketch_that_misses_a_write_or_raises_changes_nothing():
    def f(x, n):
        total, late = 0, 0
        for _ in range(n):
            is_second, divisor = False, 0
            for _ in range(n):
                if is_second:
                    late, divisor = late + x, 2
                is_second = True
            total += 8 / divisor + late
        return total, late

    assert jax.jit(convert(f))(0.5, 3) == f(0.5, 3)


def test_an_operation_is_bound_as_often_under_many_tests_as_under_one(monkeypatch):
    binds, bind = [], jax.lax.cbrt_p.bind_with_trace
    monkeypatch.setattr(jax.lax.cbrt_p, "bind_with_trace", lambda *x: binds.append(x) or bind(*x))

    def binds_under(depth):
        tests = "".join(f"{' ' * (k + 1)}if x > {k}:\n" for k in range(depth))
        source = f"def f(x):\n{tests}{' ' * (depth + 1)}x = jax.lax.cbrt(x + 1) + 1\n return x"
        binds.clear()
        assert "block" not in str(jax.make_jaxpr(convert(define(source, jax=jax)))(1.0))
        return len(binds)

    assert 0 < binds_under(12) <= binds_under(1)


def test_scopes_name_the_operations():
    class Model:
        def _step(self, x):
            if x > 0:
                x = jnp.sin(x)
            return jnp.cos(x)

    @convert
    def outer(x):
        return Model()._step(x)

    text = jax.jit(outer).lower(1.0).as_text(debug_info=True)
    assert "outer/Model/step/cos" in text


def test_shard_map_on_several_devices(tmp_path):
    script = tmp_path / "sharded.py"
    script.write_text(
        textwrap.dedent("""
            import jax, jax.numpy as jnp, numpy as np
            from jax.sharding import PartitionSpec as P
            from converter import convert

            def f(block):
                x, steps, total = block[0], 0, 0.0
                assert x > -100
                while x > 1:
                    x = x / 2
                    steps += 1
                for i in range(5):
                    if total > x:
                        break
                    total += 0.25 * x + i
                for v in block:
                    if v > 3:
                        total += v
                out = jnp.zeros(2)
                out[steps % 2] = total
                return out + steps

            def g(block):
                for _ in range(5):
                    if block[0] < 2:
                        break
                    block = jnp.sqrt(block)
                return block

            mesh = jax.make_mesh((4,), ("d",), axis_types=(jax.sharding.AxisType.Auto,))
            def sharded(function):
                specs = {"in_specs": P("d"), "out_specs": P("d")}
                return jax.shard_map(convert(function), mesh=mesh, **specs)

            data = jnp.array([0.5, 1, 9, 2, 100, 4, 3, 3])
            expected = [convert(f)(block) for block in data.reshape(4, 2)]
            np.testing.assert_allclose(jax.jit(sharded(f))(data), jnp.concatenate(expected), 1e-6)
            np.testing.assert_allclose(
                jax.jit(jax.grad(lambda x: sharded(g)(x).sum()))(data),
                jax.grad(lambda x: sum(g(block).sum() for block in x.reshape(4, 2)))(data),
                rtol=1e-5,
            )

            def write(x):
                x[0] = 5.0
                return x

            mesh = jax.make_mesh((4,), ("d",), axis_types=(jax.sharding.AxisType.Explicit,))
            with (getattr(jax, "set_mesh", None) or jax.sharding.use_mesh)(mesh):
                split = jax.device_put(data, jax.sharding.NamedSharding(mesh, P("d")))
                assert jax.jit(convert(write))(split).sharding == split.sharding
        """)
    )
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.mark.parametrize(
    ("statement", "loops"),
    [
        ("x = x + table[i]", 2),
        ("count += 1", 2),
        ("x = x + 2**i % 3", 40),
        ("x = x + len(str(i))", 40),
    ],
)
def test_a_long_python_range_is_rolled_up_only_if_nothing_could_tell(statement, loops):
    f = define(
        f"""
        def f(x, table):
            count = 0
            for i in range(40):
                while x > 5:
                    x = x / 2
                {statement}
            return x, jnp.zeros(count)
        """,
        jnp=jnp,
    )
    arguments = 9.0, jnp.arange(40.0)
    jitted = jax.jit(convert(f))
    assert jax.export.export(jitted)(*arguments).mlir_module().count("stablehlo.while") == loops
    np.testing.assert_allclose(jitted(*arguments)[0], f(*arguments)[0], rtol=1e-5)


def test_a_branch_under_a_bare_grad_stays_python():
    def f(x):
        return x * len(str(1 if x > 0 else 100).strip())

    assert [jax.grad(convert(f))(x) for x in (1.0, -1.0)] == [1, 3]


def test_an_augmented_assignment_rebinds_as_in_jax():
    def f(x):
        alias = x
        if x[0] > 0:
            x += 1
        return alias, x

    np.testing.assert_array_equal(jax.jit(convert(f))(jnp.ones(2)), f(jnp.ones(2)))


@pytest.mark.parametrize(("size", "is_select"), [(100, True), (600, False)])
def test_only_a_cheap_branch_is_a_select(size, is_select):
    run = jax.jit(convert(lambda x: jnp.sin(x) if x[0] > 0 else x))
    assert ("stablehlo.case" not in run.lower(jnp.ones(size)).as_text()) == is_select


def test_debug_nans_ignores_the_side_of_a_select_that_is_not_taken():
    run = jax.jit(convert(lambda x: jnp.sqrt(x) if x > -5 else -x))
    with jax.debug_nans(True):
        assert run(-9.0) == 9
        with pytest.raises(FloatingPointError):
            run(jnp.float32(-1))
