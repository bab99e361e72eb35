"""Decorators that turn a program into a test on every target."""

import inspect
import re

import pytest
from respelling import RESPELLINGS, respelt
from targets import TARGETS, assert_same, assert_stages, compile_once, on_numpy

from converter import StagingError


def on_every_target(gaps=None, targets=tuple(TARGETS)):
    """`gaps` maps the start of a target's name to the reason why the test fails there."""

    def marks(name):
        reasons = [reason for prefix, reason in (gaps or {}).items() if name.startswith(prefix)]
        return [pytest.mark.xfail(strict=True, reason=reason) for reason in reasons]

    return pytest.mark.parametrize("target", [pytest.param(n, marks=marks(n)) for n in targets])


def _tuples(inputs):
    return [arguments if type(arguments) is tuple else (arguments,) for arguments in inputs]


def stages(*inputs, gaps=None, **options):
    """The program is compiled once, and agrees with NumPy on each input. So do its respellings."""

    def make_test(program):
        def test(target):
            target, _, respelling = target.partition("+")
            spelt = respelt(program, respelling) if respelling else program
            assert_stages(target, spelt, _tuples(inputs), **options)

        return on_every_target(gaps, [*TARGETS, *(f"jax+{name}" for name in RESPELLINGS)])(test)

    return make_test


def fails_at_run_time(message, good, bad, gaps=None, **options):
    """Compiled once, the program is right on the good inputs and raises on the bad one."""

    def make_test(program):
        def test(target):
            compiled = compile_once(target, program, _tuples(good)[0], **options)
            with pytest.raises(Exception, match=message):
                compiled(*_tuples([bad])[0])
            for arguments in _tuples(good):
                assert_same(compiled(*arguments), on_numpy(program, arguments))

        return on_every_target(gaps)(test)

    return make_test


def refused(message, *inputs, right_on=(), gaps=None, **options):
    """A StagingError with this message, at a line of the program.

    The targets that start with one of `right_on` give the right value instead.
    """

    def make_test(program):
        def test(target):
            if target.startswith(right_on):
                return assert_stages(target, program, _tuples(inputs), **options)
            # `torch.compile` wraps whatever is raised while it traces.
            expected = Exception if target == "torch-compile" else StagingError
            with pytest.raises(expected, match=message) as caught:
                compile_once(target, program, _tuples(inputs)[0], **options)
            source, first = inspect.getsourcelines(program)
            filename = re.escape(program.__code__.co_filename)
            line = int(re.search(filename + r", line (\d+), in", str(caught.value))[1])
            assert first <= line < first + len(source)

        return on_every_target(gaps)(test)

    return make_test
