"""Threads that run one kernel each get the error of their own call of Python."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from in_kernels import compiled

from converter.kernels.cpu import hosts

pytest.importorskip("jax")


def test_each_thread_gets_its_own_error(monkeypatch):
    class Full(logging.Handler):
        def emit(self, record):
            raise OSError(record.getMessage())

    logger = logging.Logger("full")
    logger.addHandler(Full())

    def endless(x):
        while x > 0:
            logger.warning("at %s", x)
        return x

    def error_at(x):
        with pytest.raises(OSError, match="at") as caught:
            kernel(x)
        return str(caught.value)

    kernel, error_of = compiled(endless), hosts.error_of
    assert error_at(1.0) == error_at(1.0) == "at 1.0"
    first_has_raised, second_has_raised, first_is_done = (threading.Event() for _ in range(3))

    def in_turn(status):
        """Both have raised before the first takes its error."""
        is_first = not first_has_raised.is_set()
        (first_has_raised if is_first else second_has_raised).set()
        assert (second_has_raised if is_first else first_is_done).wait(60)
        return error_of(status)

    monkeypatch.setattr(hosts, "error_of", in_turn)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(error_at, 2.0)
        first.add_done_callback(lambda _: first_is_done.set())
        assert first_has_raised.wait(60)
        second = pool.submit(error_at, 3.0)
        assert (first.result(), second.result()) == ("at 2.0", "at 3.0")
