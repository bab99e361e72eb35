"""Decorators that turn a program into a test on every target."""

import inspect
import re

import pytest
from respelling import RESPELLINGS, respellings_of, respelt
from targets import TARGETS, Compiled, assert_stages

from converter import StagingError
from converter.runtime.control.looping import rolling


def on_every_target(gaps=None, targets=tuple(TARGETS)):
    """`gaps` maps the start of a target's name to the reason why the test fails there."""

    def marks(name):
        reasons = [reason for prefix, reason in (gaps or {}).items() if name.startswith(prefix)]
        return [pytest.mark.xfail(strict=True, reason=reason) for reason in reasons]

    return pytest.mark.parametrize("target", [pytest.param(n, marks=marks(n)) for n in targets])


def _tuples(inputs):
    return [arguments if type(arguments) is tuple else (arguments,) for arguments in inputs]


def roll_from(monkeypatch, length):
    """Move the length from which loops are rolled, so that a loop is on its other side."""
    usual = rolling.shortest_rolled
    monkeypatch.setattr(rolling, "shortest_rolled", lambda *site: usual(*site) and length)
    for name in "_SHORTEST", "_WITH_BRANCHES", "_WHILE_PATIENCE":
        monkeypatch.setattr(rolling, name, length)


ROLL_LENGTHS = {"rolled": 2, "unrolled": 200}


def stages(*inputs, gaps=None, **options):
    """The program is compiled once, and agrees with NumPy on each input.

    So do its respellings, and so it does whether its loops are rolled or not.
    """

    def make_test(program):
        def test(target, monkeypatch):
            target, _, variant = target.partition("+")
            if variant in ROLL_LENGTHS:
                roll_from(monkeypatch, ROLL_LENGTHS[variant])
            spelt = respelt(program, variant) if variant in RESPELLINGS else program
            assert_stages(target, spelt, _tuples(inputs), **options)

        source = inspect.getsource(program)
        has_loop = re.search(r"^ *(for|while) .*:$", source, re.M)
        variants = [*respellings_of(source), *(ROLL_LENGTHS if has_loop else ())]
        return on_every_target(gaps, [*TARGETS, *(f"jax+{name}" for name in variants)])(test)

    return make_test


def fails_at_run_time(message, good, bad, gaps=None, **options):
    """Compiled once, the program is right on the good inputs and raises on the bad one."""

    def make_test(program):
        def test(target):
            compiled = Compiled(target, program, _tuples(good)[0], **options)
            with pytest.raises(Exception, match=message):
                compiled(*_tuples([bad])[0])
            for arguments in _tuples(good):
                compiled.assert_agrees(arguments)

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
                Compiled(target, program, _tuples(inputs)[0], **options)
            source, first = inspect.getsourcelines(program)
            filename = re.escape(program.__code__.co_filename)
            line = int(re.search(filename + r", line (\d+), in", str(caught.value))[1])
            assert first <= line < first + len(source)

        return on_every_target(gaps)(test)

    return make_test
