"""Under `jit` a nest is one call of a kernel. Where that cannot be, XLA runs it."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest

from converter import convert, explain, to_python

jax = pytest.importorskip("jax")
pytest.importorskip("llvmlite")
jnp = jax.numpy

from converter.frameworks.jax import versions  # noqa: E402

X = np.arange(200, dtype=np.float32) % 7


def smooth(x, y):
    for i in range(1, len(x)):
        x[i] = x[i - 1] / 2 + y[i - 1]
    return x


def lowered(target, *args, **options):
    return jax.jit(convert(target), **options).lower(*args)


def test_a_nest_is_one_call_that_writes_in_place():
    program = lowered(smooth, X, X, donate_argnums=0)
    assert program.as_text().count("@converter_kernel_") == 1
    text = program.compile().as_text()
    assert " while(" not in text and " copy(" not in text


def test_the_callers_array_is_kept_even_if_it_is_passed_twice():
    x = jnp.asarray(X)
    got = jax.jit(lambda x: convert(smooth)(x + 0, x))(x)
    np.testing.assert_array_equal(got, smooth(X.copy(), X))
    np.testing.assert_array_equal(jax.jit(convert(smooth))(x, x), smooth(X.copy(), X))
    np.testing.assert_array_equal(x, X)


def test_an_exported_program_holds_no_kernel():
    exported = jax.export.export(jax.jit(convert(smooth)))(X, X)
    assert "converter_kernel" not in exported.mlir_module()
    np.testing.assert_allclose(exported.call(X, X), smooth(X.copy(), X), rtol=1e-6)


def test_gradients_and_batches_keep_working():
    def loss(y):
        return convert(smooth)(jnp.zeros(len(y)), y)[-1]

    run, lanes = jax.jit(jax.vmap(jax.grad(loss))), np.stack([X, -X])
    assert "converter_kernel" in jax.jit(jax.vmap(loss)).lower(lanes).as_text()
    np.testing.assert_array_equal(run(lanes)[:, -4:], [[1 / 4, 1 / 2, 1, 0]] * 2)


def test_numpy_code_can_be_a_reducer():
    times = convert(lambda a, b: a * b, numpy="32-bit")
    x = jnp.arange(1.0, 5)
    assert jax.jit(lambda x: jax.lax.reduce(x, 1.0, times, (0,)))(x) == 24
    assert jax.jit(lambda x: x.at[2].apply(lambda a: times(a, a)))(x)[2] == 9


def test_numpy_code_can_return_and_fill_a_list_that_grows():
    def positive(x, kept):
        kept += [item for item in x if item > 3]
        return kept, sorted(kept)

    got = to_python(jax.jit(convert(positive, numpy="32-bit"))(X[:9], []))
    assert got == positive(X[:9], [])


def test_numpy_code_that_raises_runs_once_and_keeps_its_writes():
    scales, kept = iter([-1, 2]), []

    @convert(numpy="32-bit")
    def scaled(x):
        kept.append(x + 1)
        if (scale := next(scales)) < 0:
            raise ValueError("negative")
        return x * scale

    def caller(x):
        with pytest.raises(ValueError, match="negative"):
            scaled(x)
        return jnp.asarray(kept.pop())

    np.testing.assert_array_equal(jax.jit(caller)(X), X + 1)


@pytest.mark.parametrize("is_numpy_code", [False, True])
def test_a_custom_rule_gives_the_value_and_the_second_derivative(is_numpy_code):
    quantised = jax.custom_vjp(lambda x: jnp.round(x))
    quantised.defvjp(lambda x: (jnp.sin(x), x), lambda x, g: (g * jnp.cos(x),))

    def total(x):
        for _ in range(40):
            x = x / 2 + quantised(x)
        return x.sum()

    converted, x = jax.jit(convert(total, numpy=is_numpy_code and "32-bit")), jnp.array([0.3, 2.0])
    for transformed in jax.value_and_grad, jax.hessian:
        for got, want in zip(transformed(converted)(x), transformed(total)(x), strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-6)


def run_script(tmp_path, start, end):
    source = f"""
import numpy as np
{start}
import jax
from converter import convert, explain, function

def smooth(x):
    for i in range(1, len(x)):
        x[i] += x[i - 1] / 2
    return x

x = np.ones(100, np.float32)
assert np.allclose(jax.jit(convert(smooth))(x), smooth(x.copy()))
{textwrap.dedent(end)}
"""
    (script := tmp_path / "script.py").write_text(source)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_another_process_finds_the_program_in_jaxs_cache_on_disk(tmp_path):
    start = f"""import jax
jax.config.update("jax_compilation_cache_dir", {str(tmp_path / "cache")!r})
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.monitoring.register_event_listener(lambda event, **_: print(event))"""
    assert "cache_misses" in run_script(tmp_path, start, "")
    events = run_script(tmp_path, start, "")
    assert "cache_hits" in events and "cache_misses" not in events


def test_without_llvmlite_xla_runs_the_loop(tmp_path):
    end = """
        compiled = function(smooth, framework="jax")
        assert np.allclose(compiled(x.copy()), smooth(x.copy()))
        print(explain(compiled, x).text)"""
    text = run_script(tmp_path, "import sys; sys.modules['llvmlite'] = None", end)
    assert "XLA: llvmlite is not installed" in text


def test_explain_says_how_each_loop_runs():
    def rows(m):
        for i in range(len(m)):
            for j in range(1, m.shape[1]):
                m[i, j] = jnp.sin(m[i, j - 1])
        for i in range(len(m)):
            m[i] = jnp.fft.fft(m[i]).real
        return m

    found = explain(rows, jnp.ones((512, 512)))
    assert "kernel: vectors of " in found.text
    assert "because a loop around it has them" in found.text
    assert (
        f"XLA: a kernel does not hold `fft` (line {rows.__code__.co_firstlineno + 5})" in found.text
    )
    assert "define i32 @kernel(" in found.llvm[0]
    assert "kernel:" in found.assembly[0]


def test_jaxs_own_functions_are_told_from_the_users():
    program = jax.make_jaxpr(lambda x: (jnp.sort(x), jax.jit(lambda y: y + 1)(x)))(X)
    assert [versions.is_jaxs_own(call.params["jaxpr"]) for call in program.eqns] == [True, False]


@pytest.mark.parametrize(
    "step",
    [
        lambda x: jnp.convolve(x, x, "same"),
        lambda x: x + jax.random.normal(jax.random.key(x[0].astype(int))),
        lambda x: (x.astype(jnp.bfloat16) + 1).astype(x.dtype),
        lambda x: print(x[0]) or x + 1,
    ],
    ids=["convolution", "key", "bfloat16", "print"],
)
def test_a_loop_around_what_no_kernel_holds_is_xlas(step):
    def repeated(x):
        while x[0] < 9:
            x = step(x)
        return x

    assert "XLA: " in explain(repeated, jnp.ones(40)).text


def test_an_interpreter_with_a_rule_for_each_primitive_names_the_one_it_lacks():
    from jax.experimental import jet

    with pytest.raises(KeyError, match="loop_nest"):
        jet.jet(convert(smooth), (jnp.asarray(X),) * 2, ((X,),) * 2)
