"""Callees of the less usual kinds, and `do_not_convert`."""

import functools
import gc
import linecache
import logging
import warnings
from dataclasses import dataclass
from unittest import mock

import pytest

from converter import convert, current_scope, do_not_convert, is_converted
from converter.decorators import Decorator


def call(callee, *args):
    @convert
    def outer():
        return callee(*args)

    return outer()


def fresh():
    def where(*_):
        return current_scope()

    return where


def test_a_mark_holds_for_a_callee_that_has_been_called():
    where = fresh()
    assert call(where) == "outer/where"
    assert do_not_convert(where) is where and call(where) == "outer"


@pytest.mark.parametrize("hold", [functools.partial, staticmethod, Decorator])
def test_a_held_function_is_converted_unless_its_holder_is_marked(hold):
    assert call(hold(fresh())) == "outer/where"
    assert call(do_not_convert(hold(fresh()))) == "outer"


def test_a_mark_covers_methods_and_properties():
    borrowed = fresh()

    @do_not_convert
    class Marked:
        other = borrowed

        def method(self):
            return current_scope()

        @classmethod
        def build(cls):
            return current_scope()

    assert call(Marked().method) == call(Marked.build) == "outer"
    assert call(borrowed) == "outer/where"
    assert call(do_not_convert(property(fresh())).fget) == "outer"


def test_a_mark_inside_converted_code():
    where = fresh()

    @convert
    def outer(count):
        @do_not_convert
        def inner(step=2):
            nonlocal count
            count += step
            return where()

        @do_not_convert
        class Marked:
            def method(self):
                return where()

        return inner(), Marked().method(), do_not_convert(lambda: where())(), count

    assert outer(1) == ("outer", "outer", "outer", 3)


def test_an_explicit_conversion_outranks_a_mark():
    assert is_converted(do_not_convert(convert(fresh())))
    assert call(convert(do_not_convert(fresh()))) == "outer/where"


def test_a_decorator_that_calls_its_base():
    class Counted(Decorator):
        def __call__(self, *args):
            return super().__call__(*args)

    assert call(Counted(fresh())) == "outer/Counted/call__/where"


def test_single_dispatch():
    function = functools.singledispatch(lambda value: "other")
    function.register(int, fresh())

    class Owner:
        method = functools.singledispatchmethod(lambda self, value: "other")
        method.register(int, fresh())

    for callee in (function, Owner().method):
        assert call(callee, 1).endswith("/where") and call(callee, "") == "other"


def test_a_metaclass_as_a_callee():
    class Meta(type):
        def __init__(cls, *args):
            super().__init__(*args)

    assert call(Meta, "Made", (), {}).__module__ == __name__


def test_a_metaclass_is_not_asked_for_attributes():
    asked = []

    class Lazy(type):
        def __getattr__(cls, name):
            asked.append(name)
            raise AttributeError(name)

    class Made(metaclass=Lazy):
        def __init__(self):
            self.made_in = current_scope()

    assert call(Made).made_in == "outer/Made/init__" and asked == []


def test_an_init_that_rebinds_self():
    class Rebinds:
        def __init__(self):
            import os as self  # noqa: F401

    assert type(call(Rebinds)) is Rebinds


def complain(stacklevel):
    warnings.warn("old", stacklevel=stacklevel + 1)
    logging.getLogger("sample").warning("old", stacklevel=stacklevel + 1)


class OldError(Exception):
    def __init__(self):
        complain(2)


@dataclass
class OldRecord:
    def __post_init__(self):
        complain(3)


class OldCallable:
    def __call__(self):
        complain(2)


@pytest.mark.parametrize("callee", [OldError, OldRecord, convert(OldCallable())])
def test_our_frames_do_not_count_as_callers(callee, caplog):
    with pytest.warns(UserWarning) as caught:
        call(callee)
    assert "callee(*args)" in linecache.getline(caught[0].filename, caught[0].lineno)
    assert caplog.records[0].funcName == "outer"


def test_a_callee_first_met_while_open_is_patched():
    def first_met():
        return current_scope()

    outer = convert(lambda: first_met())
    with mock.patch("builtins.open", mock.mock_open(read_data="")) as patched:
        assert outer() == "first_met"
    assert not patched.called


def test_calling_a_library_leaves_no_garbage():
    @convert
    def collected():
        linecache.getline("", 0)
        return gc.collect()

    assert [collected() for _ in range(4)][-1] == 0


def test_pytests_own_code_is_left_alone(caplog):
    with caplog.at_level(logging.DEBUG, "converter"):
        assert call(pytest.approx, 1.0) == 1.0
    assert [
        r.message for r in caplog.records if "approx" in r.message and "skipped" not in r.message
    ] == []
    assert any("approx" in record.message for record in caplog.records)
