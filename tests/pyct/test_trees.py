import ast
import dataclasses
import inspect
import sys
import traceback

import gast
import pytest

from converter.pyct import parser
from converter.pyct.errors import ConversionError
from converter.pyct.trees import copy_tree, to_ast, to_gast

SYNTAX = """
from . import a as b
async def f(p: int, /, q=1, *r: str, s, t=2, **u) -> None:
    global g
    async with a as b, c: await d
    async for i in x: yield {**i, 1: u"2"}, {j async for j in i if j}
    try: del a[1:2, ::3], b.c
    except* E as e: raise X from e
    finally: v: int = (w := f"{p!r:>{q}}")
    match p:
        case [1, *rest] | {"k": None, **rest} if not rest: assert -p < q <= s, "m"
        case C(z, y=_) as whole: p @= lambda *a, k=1: f(*a, **k)
"""
if sys.version_info >= (3, 12):
    SYNTAX += "type A[T: int, *Ts, **P] = T\nclass G[T]: pass\n"
if sys.version_info >= (3, 13):
    SYNTAX += "def defaults[T = int, *Ts = *X, **P = Y](): pass\n"
if sys.version_info >= (3, 14):
    SYNTAX += 't"a{b!r:>{c}} {d = }"\n'

# gast has no `lazy import`, which cannot stand in a function.
TEXTS = {"syntax": SYNTAX} | {
    module.__name__: inspect.getsource(module).replace("\nlazy ", "\n")
    for module in (dataclasses, traceback)
}


def shape(node):
    if isinstance(node, list):
        return [shape(item) for item in node]
    if not isinstance(node, ast.AST):
        return node
    names = node._fields + node._attributes
    return type(node), {name: shape(getattr(node, name, "absent")) for name in names}


def position(node):
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


@pytest.mark.parametrize("name", TEXTS)
def test_the_shapes_are_gasts_own(name):
    tree = ast.parse(TEXTS[name])
    assert shape(to_gast(tree)) == shape(gast.ast_to_gast(tree))


@pytest.mark.parametrize("name", TEXTS)
def test_a_round_trip_loses_nothing_and_changes_no_input(name):
    tree = ast.parse(TEXTS[name])
    converted = to_gast(tree)
    before = shape(converted)
    assert shape(to_ast(converted)) == shape(tree) == shape(ast.parse(TEXTS[name]))
    assert shape(converted) == before


def test_a_copy_is_equal_and_shares_no_node_or_list():
    tree = parser.parse(SYNTAX)
    before = shape(tree.body)
    copied = copy_tree(tree.body)
    assert shape(copied) == before
    for node in list(gast.walk(gast.Module(copied, []))):
        for field, value in gast.iter_fields(node):
            value.clear() if isinstance(value, list) else setattr(node, field, None)
    assert shape(tree.body) == before


def test_a_shared_sparse_node_takes_the_position_of_each_parent():
    tree = parser.parse("a = 0\nbb = 0")
    shared = gast.Call(gast.Name("abs", gast.Load()), [gast.Constant(-3)])
    tree.body[0].value = tree.body[1].value = shared
    result = to_ast(tree)
    assert [position(s.value.func) for s in result.body] == [(1, 0, 1, 5), (2, 0, 2, 6)]
    names = {}
    exec(compile(result, "<test>", "exec"), names)
    assert (names["a"], names["bb"]) == (3, 3)


def test_a_generated_method_call_runs_on_its_parents_first_line():
    tree = parser.parse("if x:\n    a\n    b")
    tree.body[0].test = gast.Call(gast.Attribute(gast.Name("y", gast.Load()), "z", gast.Load()))
    code = compile(to_ast(tree), "<test>", "exec")
    lines = [line for *_, line in code.co_lines() if line]
    assert lines.index(2) < lines.index(3)


def test_no_line_is_inherited():
    statement = gast.Expr(gast.Name("x", gast.Load()), lineno=-1)
    assert position(to_ast(statement).value) == (-1, -1, -1, -1)


@pytest.mark.parametrize(
    "changes",
    [
        {"lineno": 9},
        {"col_offset": 40},
        {"col_offset": -1},
        {"end_lineno": None, "end_col_offset": None},
        {"end_lineno": -1},
    ],
)
def test_inconsistent_positions_compile(changes):
    tree = parser.parse("x = 1")
    vars(tree.body[0]).update(changes)
    code = compile(to_ast(tree), "<test>", "exec")
    assert code.co_names == ("x",)


def test_syntax_that_would_be_dropped_is_refused():
    class Future(ast.stmt):
        pass

    with pytest.raises(ConversionError, match="Future"):
        to_gast(ast.Module([Future()], []))

    newer = type("Pass", (ast.stmt,), {"_fields": ("is_lazy",)})
    assert isinstance(to_gast(newer(is_lazy=0)), gast.Pass)
    with pytest.raises(ConversionError, match="Pass.is_lazy"):
        to_gast(newer(is_lazy=1))
