import functools
import math

from staging_cases import on_every_target, stages
from targets import Compiled

NAN = float("nan")


@stages((1.0, NAN), (NAN, 1.0), (2.0, 3.0))
def test_min_and_max_treat_nan_as_python_does(xp, a, b):
    return max(a, b), min(a, b), max(1.0, b), min([a, b, 0.5])


@stages([1.0, NAN, 3.0], [NAN, 1.0, 3.0], [-2.0, 0.0, 1.0])
def test_reductions_of_a_vector(xp, values):
    return max(values), min(values), sum(values), any(values), all(values), len(values)


@stages([1.0, -5.0, 3.0], [-1.0, -2.0, -0.5])
def test_reductions_of_generators(xp, values):
    return (
        any(v > 2 for v in values),
        all(v < 0 for v in values),
        all(v > 2 for v in values if v > 1),
        max((v for v in values if v > 0), default=-9.0),
        min(values, key=abs),
        max(range(3), key=lambda i: values[i]),
        sum(1 for v in values if v < 0),
    )


@stages(2.5, -2.5, 3.5, -0.26)
def test_conversions(xp, x):
    return int(x), float(int(x)) / 4, round(x), round(x, 1), abs(x), bool(x)


@stages(0.3, 0.9)
def test_math(xp, x):
    return (
        [math.sqrt(x), math.exp(x), math.log(x), math.log(x, 3), math.sin(x), math.acos(x)],
        [math.floor(-x), math.ceil(x), math.trunc(float(-x)), math.atan2(x, 2), math.hypot(x, 1)],
        [math.isnan(x), math.isfinite(x), math.isclose(x, 0.3, rel_tol=1e-3), math.erf(x)],
        [math.copysign(2, -x), math.pow(x, 2), math.fabs(-x), math.tanh(x), math.degrees(x)],
    )


@stages([1.0, -2.0, 3.0])
def test_map_and_reduce_convert_their_function(xp, values):
    def larger(a, b):
        return a if a > b else b

    return list(map(functools.partial(larger, 0.0), values)), functools.reduce(larger, values)


@on_every_target()
def test_print_happens_at_run_time(target, capfd):
    def program(xp, n):
        while n > 0:
            if n == 2:
                print("saw", n, sep=": ")
            n -= 1
        return n

    compiled = Compiled(target, program, (1,))
    assert "saw" not in capfd.readouterr().out
    compiled(3)
    assert capfd.readouterr().out == ("saw: tensor(2)\n" if "torch" in target else "saw: 2\n")
