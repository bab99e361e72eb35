"""Numbers and text keep Python's meaning, and state is found wherever it is written."""

import contextlib
import io
import numbers
import threading

from staging_cases import on_every_target, refused, stages
from targets import Compiled


@stages([1.0, -2.0], [1.0, 2.0])
def test_bools_count(xp, values):
    has_any, has_all = any(v > 0 for v in values), all(v > 0 for v in values)
    return has_any + has_all, -bool(values[0]), ~has_any, (1 in values) + (not values[1] < 0)


@stages(2, 0)
def test_a_negated_exponent_gives_a_float(xp, n):
    k = 0
    for _ in range(n):
        k += 1
    exponent = -k
    return 10**exponent, 2**k, k / 2, (k + 5).bit_length()


@stages(2, 1)
def test_the_imaginary_part_of_a_float_is_a_float(xp, n):
    total = 0.5
    for _ in range(n):
        total += 1.0
    return isinstance(total.imag, float), total.real


@stages(9.0, 0.5)
def test_type_tests_see_the_python_number(xp, x):
    n, rate = 0, 1.0
    while x > 1:
        x, n, rate = x / 2, n + 1, rate / 2
    match n + 1:
        case float():
            matched = 0
        case int(whole):
            matched = whole
    kinds = isinstance(n, int), type(n) is int, isinstance(rate, numbers.Real), type(n / 1) is float
    return kinds, hasattr(n, "shape"), n == "0", matched


@on_every_target()
def test_text_prints_with_its_format_however_it_is_made(target):
    def program(xp, x, n):
        message = f"x={float(x):.2f}"
        print(message + "!", "%3d%%" % n, "{0:>4}|{k}".format(int(n), k=[int(n)]), sep=" / ")  # noqa: UP031, UP032
        return x

    compiled = Compiled(target, program, (1.0, 1))
    with contextlib.redirect_stdout(io.StringIO()) as out:
        compiled(3.0, 7)
    assert out.getvalue() == "x=3.00! /   7% /    7|[7]\n"


@stages(1, 2, 11)
def test_text_as_a_key(xp, n):
    return {"k1": 10}.get(f"k{n}", 0)


@refused("`hash` needs the hash of a traced value", 1, right_on=("torch-compile",))
def test_hashing(xp, n):
    return hash(int(n))


@refused("`bytes` needs the contents", 1)
def test_a_refusal_names_the_callee(xp, n):
    return len(bytes(n + 1))


class Saturating:
    def __init__(self, value):
        self._value = value

    def _read(self):
        return 0.0 if self._value < 0 else self._value

    def _write(self, value):
        self._value = value if value < 1 else 1.0

    value = property(_read, _write)

    def __add__(self, other):
        total = Saturating(0.0)
        total.value = self.value + other.value
        return total

    def __lt__(self, other):
        return self.value < other.value or self.value == 0

    def __bool__(self):
        return bool(self.value > 0.5)

    def __getitem__(self, scale):
        return self.value * scale if self else -1.0


@stages((0.25, 0.5), (0.75, 0.5), (-1.0, 0.25))
def test_special_methods_are_converted(xp, a, b):
    first, second = Saturating(a), Saturating(b)
    first += second
    return first.value, second > first, first[2], max(first, second).value


@stages(1.0, -1.0)
def test_a_librarys_object_is_changed_on_one_path(xp, x):
    stop = threading.Event()
    if x > 0:
        stop.set()
    return stop.is_set()


@stages((3, 1.0), (0, -1.0))
def test_objects_that_a_block_makes_are_its_own(xp, n, x):
    def scaled(**options):
        first, *rest = sorted(options.pop("steps"))
        rest.append(first)
        return dict(zip("abc", rest, strict=True))

    for _ in range(n):
        table = scaled(steps=[3, 1, 2])
        table["d"] = [x]
        table["d"].append(2 * x)
        x = sum(table["d"]) + next(iter(table.values()))
    return x
