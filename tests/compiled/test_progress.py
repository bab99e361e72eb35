"""A long first call shows one line on a terminal, and nothing in a pipe."""

import io
import sys
import time

import pytest

from converter import convert, function, progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def slow(x):
    time.sleep(0.3)
    return x + 1 if x > 0 else x


@pytest.mark.parametrize("kind", [Terminal, io.StringIO])
@pytest.mark.parametrize("by_function", [True, False])
def test_a_slow_first_call(on_jax, monkeypatch, kind, by_function):
    monkeypatch.setattr(progress, "DELAY", 0.05)
    monkeypatch.setattr(progress, "INTERVAL", 0.05)
    monkeypatch.setattr(sys, "stderr", stream := kind())
    compiled = function(slow) if by_function else on_jax.jax.jit(convert(slow))
    assert compiled(on_jax.array(1)) == 2
    shown = stream.getvalue()
    if kind is Terminal:
        *lines, blank, end = shown.split("\r")
        assert "\rslow: tracing, " in shown and "\n" not in shown
        assert blank == " " * max(map(len, lines)) and not end
    else:
        assert not shown
    assert compiled(on_jax.array(2)) == 3 and stream.getvalue() == shown
