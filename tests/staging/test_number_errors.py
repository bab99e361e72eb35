"""A staged Python number gives Python's value or Python's error, with the default options."""

import itertools
import math
import operator
import random

import pytest

from converter import convert, function

MOST = 2**63 - 1
INTS = [0, 1, -1, 2, -3, 7, 63, 64, 2**31, -(2**32) - 1, 3037000500, 2**62, MOST, -MOST - 1]
FLOATS = [0.0, -0.0, 0.5, -1.0, 1.0, -2.5, 3.0, 800.0, -1e200, 1e300, math.inf, -math.inf, math.nan]


def outcome(run, *args):
    try:
        return run(*args)
    except (ArithmeticError, ValueError) as error:
        return type(error)


def assert_as_python(fn, framework, inputs, may_overflow=True):
    pytest.importorskip(framework)
    compiled = function(fn, framework=framework)
    for args in inputs:
        got, want = outcome(compiled, *args), outcome(fn, *args)
        if type(want) is complex:
            want = ValueError
        elif type(want) is int and not -MOST - 1 <= want <= MOST and may_overflow:
            want = OverflowError
        if type(want) is float and math.isfinite(want) and want:
            assert got == pytest.approx(want, rel=1e-12), args
        else:
            assert repr(got) == repr(want), args


@pytest.mark.parametrize("name", "add sub mul floordiv mod truediv".split())
def test_two_ints(framework, name):
    operation = getattr(operator, name)
    assert_as_python(lambda a, b: operation(a, b), framework, itertools.product(INTS, INTS))


@pytest.mark.parametrize("name", "lshift rshift pow".split())
def test_shifts_and_powers(framework, name):
    operation, counts = getattr(operator, name), [0, 1, 2, 31, 62, 63, 64, 65, 200]
    inputs = itertools.product(INTS, counts if name == "pow" else [*counts, -1])
    assert_as_python(lambda a, b: operation(a, b), framework, inputs)


@pytest.mark.parametrize(
    "fn",
    [
        lambda a: -a,
        lambda a: abs(a),
        lambda a: a + 1,
        lambda a: 5 - a,
        lambda a: a * -3,
        lambda a: a * a,
        lambda a: a**3,
        lambda a: a << 32,
        lambda a: a // -1,
        lambda a: a < 2**70,
        lambda a: (-2) ** (a % 70),
    ],
)
def test_an_int_and_a_constant(fn):
    assert_as_python(fn, "jax", zip([*INTS, 3037000499, 2**21, -(2**21), 2**21 - 1, 2**31 - 1]))


@pytest.mark.parametrize("name", "truediv floordiv mod pow".split())
def test_two_floats(framework, name):
    operation = getattr(operator, name)
    finite = [x for x in FLOATS if abs(x) < 1e100]
    inputs = itertools.product(*[FLOATS if framework == "jax" else finite] * 2)
    # Python reports some complex powers as too large, and we as complex.
    inputs = [(a, b) for a, b in inputs if name != "pow" or not (a < -1e100 and b % 1)]
    assert_as_python(lambda a, b: operation(a, b), framework, inputs)


@pytest.mark.parametrize(
    "name",
    "sqrt log log2 log10 log1p exp expm1 sin tan asin acos acosh atanh sinh cosh lgamma gamma "
    "floor ceil trunc".split(),
)
def test_math(name):
    operation = getattr(math, name)
    assert_as_python(lambda x: operation(x), "jax", zip(FLOATS))


@pytest.mark.parametrize("name", "pow fmod log remainder".split())
def test_math_of_two(name):
    operation = getattr(math, name)
    assert_as_python(lambda a, b: operation(a, b), "jax", itertools.product(FLOATS, FLOATS))


def test_a_float_that_is_no_int(framework):
    assert_as_python(lambda x: int(x), framework, zip(FLOATS))
    assert_as_python(lambda x: round(x), framework, zip(FLOATS))


def in_two_statements(a, b, m):
    product = a * b + 12345
    return product % m


def fnv(a, b, m):
    for _ in range(m % 5):
        a ^= b
        a *= 1099511628211
        a &= 2**62 - 1
    return a


@pytest.mark.parametrize(
    "fn",
    [
        lambda a, b, m: a * b % m,
        lambda a, b, m: (a * 3**50 + b) % 1000003,
        lambda a, b, m: ((a ^ 0xCBF29CE484222325) + 2**70) & 0xFFFF,
        lambda a, b, m: (a * a - 3 * b**2 + (b << 5)) % 1000000007,
        lambda a, b, m: pow(a, b % 1000, m),
        lambda a, b, m: (a ^ a << 13) * b & m % 2**40,
        lambda a, b, m: (a * b + m) % 2**32,
        in_two_statements,
        fnv,
    ],
)
def test_a_result_that_is_reduced_is_right(framework, fn):
    draw = random.Random(0)

    def number():
        return draw.choice([-1, 1]) * draw.getrandbits(draw.choice([3, 31, 40, 62, 63]))

    inputs = [(number(), number(), number() or MOST) for _ in range(200)]
    assert_as_python(fn, framework, [*inputs, (MOST, -MOST - 1, MOST), (3, 4, 0)], False)


def read_before_it_is_reduced(a, b):
    product = a * b
    rest = product % 7
    return rest + (product > 0)


@pytest.mark.parametrize(
    "fn",
    [
        read_before_it_is_reduced,
        lambda a, b: a * b % 7.0,
        lambda a, b: a * b & -b,
        lambda a, b: (a * b ^ 5) % 7,
        lambda a, b: 7 % (a * b),
    ],
)
def test_a_wrapped_int_is_never_seen(fn):
    pytest.importorskip("jax")
    compiled = function(fn, framework="jax")
    assert compiled(5, 6) == fn(5, 6)
    with pytest.raises(OverflowError):
        compiled(2**40, 2**40 + 1)


def doubles(n):
    total = 1
    for _ in range(n):
        total += total
    return total


def fibonacci(n):
    a, b = 0, 1
    while n:
        a, b, n = b, a + b, n - 1
    return a


def large_steps(n):
    total = 0
    for i in range(n):
        if i % 2:
            total += 2**58
    return total


def in_a_nest(n):
    total = 1
    for _ in range(n):
        inner = total
        for _ in range(n // 64 + 1):
            inner += total
        total = inner
    return total


@pytest.mark.parametrize("fn", [doubles, fibonacci, large_steps, in_a_nest, math.factorial])
def test_overflow_in_a_loop(fn):
    assert_as_python(lambda n: fn(n), "jax", zip([0, 1, 20, 21, 62, 63, 64, 91, 93, 200]))


def test_32_bits_under_jit():
    jax = pytest.importorskip("jax")
    square = jax.jit(convert(lambda x: int(x) ** 2))
    assert square(46340.0) == 46340**2
    with pytest.raises(Exception, match="does not fit int32"):
        jax.block_until_ready(square(46341.0))
    product = jax.jit(convert(lambda a, b, m: a * b % m))
    draw = random.Random(0)
    for a, b, m in ([draw.getrandbits(31) + 0 for _ in range(3)] for _ in range(200)):
        assert product(a, -b, m) == a * -b % m


def test_an_argument_of_jit_has_the_errors_of_what_was_passed():
    jax = pytest.importorskip("jax")
    divide = convert(lambda a, b: a / b if a > 0 else a)
    with pytest.raises(Exception, match="ZeroDivisionError"):
        jax.block_until_ready(jax.jit(divide)(1.0, 0.0))
    jax.clear_caches()
    assert jax.jit(divide)(1.0, jax.numpy.array(0.0)) == math.inf
    assert jax.export.export(jax.jit(divide))(1.0, 2.0).call(1.0, 4.0) == 0.25


def counts(x):
    above = run = longest = steps = 0
    for i in range(len(x)):
        above += 1 if x[i] > 0 else 0
        run = run + 1 if x[i] > x[i - 1] else 0
        longest = max(longest, 2 * run + i) if i < 0 else longest
        value, inner = x[i], 0
        while value > 1:
            value, inner = value / 2, inner + 1
        steps += inner
    return above / (len(x) + above), run, steps


def rolled(x):
    t = 0.0
    for i in range(100):
        x = x + math.sin(t) / (i + 1) + math.sqrt(i) ** 3 + int(t) + 1 / (t + 1)
        t += 0.125
    return x


@pytest.mark.parametrize("fn", [counts, rolled])
def test_counters_and_what_python_determines_need_no_check(fn):
    jax = pytest.importorskip("jax")
    with jax.enable_x64(fn is counts):
        assert "callback" not in jax.jit(convert(fn)).lower(jax.numpy.ones(50)).as_text()


def test_numbas_ints_wrap():
    numba = pytest.importorskip("numba")
    pytest.importorskip("jax")
    scrambled = numba.njit(lambda a: (a * a, math.sqrt(-a)))
    assert repr(function(scrambled, framework="jax")(2**40 + 1)) == repr(scrambled(2**40 + 1))


@pytest.mark.parametrize("name", "eq lt ge".split())
def test_an_int_is_compared_with_a_float_exactly(name):
    operation, large = getattr(operator, name), [2**53, 2**53 + 1, -(2**53) - 1, 3]
    inputs = itertools.product(large, [*map(float, large), math.nan])
    assert_as_python(lambda a, b: (operation(a, b), operation(b, a)), "jax", inputs)


def test_a_hash_that_is_masked_only_at_the_end():
    def djb(seed, count):
        value = 5381
        for step in range(count):
            value = (value << 5) + value + seed + step
        return value & 0xFFFFFFFF

    assert_as_python(djb, "jax", [(7, 3), (7, 200)])


def test_an_argument_is_jaxs_array_in_a_function_that_jax_compiles_alone():
    jax = pytest.importorskip("jax")

    def schedule(step):
        return jax.numpy.minimum(step**-0.5, step * 0.01)

    assert jax.jit(convert(schedule))(0.0) == jax.jit(schedule)(0.0)


def test_the_first_of_a_lambdas_failed_checks_is_raised(framework):
    assert_as_python(lambda a, b: a**b, framework, [(0.0, -2.5)] * 50)
