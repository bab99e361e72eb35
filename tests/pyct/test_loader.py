import asyncio
import dataclasses
import inspect
import sys
import traceback
import types
import warnings

import cloudpickle
import gast
import pytest

from converter.pyct import loader, parser, templates
from converter.pyct.compiling import nested_codes
from converter.pyct.errors import ConversionError


def reload(function):
    return loader.load(parser.parse_function(function).node, function)


def codes(code):
    return [(inner, inner.co_qualname, inner.co_filename) for inner in nested_codes(code)]


PLACES = """
import os
def recursive(n): return n and recursive(n - 1) + len(os.getcwd())
class __Outer:
    class Inner(dict):
        @staticmethod
        @types.coroutine
        def __hidden(__x):
            class Local:
                def method(self): return __x, self.__y, lambda: __class__
            yield Local
        def get(self):
            global lifted
            def lifted(): return self.__z
            return super().get(1), [lambda: i for i in self]
def outer(outer):
    async def inner():
        def annotated(x: outer) -> int: "Doc."
        return inner
"""
if sys.version_info >= (3, 12):
    PLACES += "class G[T]:\n def m[U](self, x: T):\n  def n[V](y: U): return T, U, V\n"


@pytest.mark.parametrize(
    "text",
    [PLACES, "from __future__ import annotations" + PLACES, inspect.getsource(dataclasses)],
    ids=["places", "future", "dataclasses"],
)
def test_an_unchanged_tree_gives_the_same_code(tmp_path, text):
    path = tmp_path / "sample.py"
    path.write_text(text)
    originals = {
        (code.co_qualname, code.co_firstlineno): code
        for code in nested_codes(compile(text, str(path), "exec"))
    }
    found = list(parser.definitions(path))
    assert len(found) >= 8
    for definition in found:
        original = originals[definition.qualname, definition.first_line]
        assert codes(loader.compile_function(definition.node, definition)) == codes(original)


def test_the_function_is_like_the_original_and_nothing_is_evaluated_again():
    count = 0
    evaluated = []

    def note(value):
        evaluated.append(value)
        return value

    @note
    def bump(step: int = note(1), *, scale=note(2)) -> int:  # noqa: B008
        """Doc."""
        nonlocal count
        count += step * scale

    bump.__name__, bump.__qualname__, bump.__module__, bump.tag = "n", "q", "m", []
    loaded = reload(bump)
    loaded()
    assert count == 2
    assert len(evaluated) == 3
    assert inspect.signature(loaded) == inspect.signature(bump)
    for name in "__name__", "__qualname__", "__module__", "__doc__", "__globals__", "tag":
        assert getattr(loaded, name) is getattr(bump, name)
    loaded.other = 1
    assert not hasattr(bump, "other")


@pytest.mark.skipif(sys.version_info < (3, 14), reason="needs lazy annotations")
def test_annotations_stay_lazy(import_text):
    module = import_text("def f[T](x: Later): pass")
    loaded = reload(module.f)
    module.Later = int
    assert loaded.__annotations__ == {"x": int}
    assert loaded.__type_params__ == module.f.__type_params__


def test_free_variables_survive_losing_their_last_use():
    kept = 3

    def function():
        return kept

    node = parser.parse("def function(): return locals(), extra").body[0]
    assert loader.load(node, function, extra=4, unused=5)() == ({"kept": 3, "extra": 4}, 4)


def test_a_synthetic_function_can_write_given_cells():
    class Box:
        def method(self):
            pass

    definition = dataclasses.replace(parser.parse_function(Box.method), freevars=("_Box__x",))
    [node] = templates.replace("def block():\n nonlocal __x\n __x += 1")
    code = loader.compile_function(node, definition)
    cell = types.CellType(1)
    loader.instantiate(code, Box.method, {"_Box__x": cell})()
    assert (cell.cell_contents, code.co_name) == (2, "block")
    with pytest.raises(ValueError, match="_Box__x"):
        loader.instantiate(code, Box.method, {})


def test_an_iterable_coroutine_can_still_be_awaited():
    @types.coroutine
    def pause():
        yield
        return 1

    async def main():
        return await reload(pause)()

    assert asyncio.run(main()) == 1


def test_the_mark_is_everywhere_and_is_no_docstring():
    def outer(x):
        def documented():
            """Doc."""

        def bare():
            return x

        return documented, bare, lambda: x, (i for i in x)

    definition = parser.parse_function(outer)
    code = loader.compile_function(definition.node, definition, mark="mark")
    assert [inner.co_consts[-1] for inner in nested_codes(code)] == ["mark"] * 5
    *functions, _ = types.FunctionType(code, {})([])
    assert [function.__doc__ for function in functions] == ["Doc.", None, None]


def test_a_nested_function_without_a_line_keeps_the_lines_inside_it(import_text):
    function = import_text("\n" * 70 + "def f():\n def g(x):\n  y = x\n  1 / y\n return g").f
    definition = parser.parse_function(function)
    definition.node.body[0].lineno = -1
    code = loader.compile_function(definition.node, definition, mark="mark")
    inner = cloudpickle.loads(cloudpickle.dumps(types.FunctionType(code, {})()))
    with pytest.raises(ZeroDivisionError) as caught:
        inner(0)
    frame = traceback.extract_tb(caught.tb)[-1]
    assert (frame.lineno, frame.colno, frame.end_colno) == (74, 2, 7)


@pytest.mark.parametrize(
    ("statement", "cause"), [(gast.Break(), SyntaxError), (gast.If(gast.Constant(1)), ValueError)]
)
def test_an_invalid_tree_is_a_conversion_error(statement, cause):
    definition = parser.parse_function(reload)
    definition.node.body.append(statement)
    with pytest.raises(ConversionError, match="reload") as caught:
        loader.compile_function(definition.node, definition)
    assert isinstance(caught.value.__cause__, cause)


def test_the_compiler_does_not_warn_again(import_text):
    with pytest.warns((SyntaxWarning, DeprecationWarning)):
        function = import_text("def f(x): return x is 1 or '\\d'").f
    with warnings.catch_warnings(action="error"):
        filters = list(warnings.filters)
        assert reload(function)(2) == "\\d"
        assert warnings.filters == filters
