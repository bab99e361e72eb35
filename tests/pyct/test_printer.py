import ast
import bisect
import colorsys
import inspect

import astunparse
import pytest

from converter.pyct import parser, printer
from converter.pyct.trees import to_ast


@pytest.mark.parametrize("module", [bisect, colorsys])
@pytest.mark.parametrize("show", [printer.to_source, lambda tree: astunparse.unparse(to_ast(tree))])
def test_two_printers_give_the_source_back(module, show):
    text = inspect.getsource(module)
    assert ast.dump(ast.parse(show(parser.parse(text)))) == ast.dump(ast.parse(text))


def test_a_docstring_is_printed_as_one():
    text = 'def f():\n    """First.\n\n    Second.\n    """\n    return 1'
    assert printer.to_source(parser.parse(text).body[0]) == text


def test_a_list_is_printed_in_order():
    assert printer.to_source(parser.parse("a = 1; b").body) == "a = 1\nb"


def test_pytests_names_are_printed_so_that_they_parse():
    def checked(x):
        assert x + 1 == 2

    assert "_py_assert" in ast.unparse(
        ast.parse(printer.to_source(parser.parse_function(checked).node))
    )


def test_the_dump_is_indented():
    assert printer.dump(parser.parse_expression("-x")).splitlines()[:4] == [
        "UnaryOp(",
        "  op=USub(),",
        "  operand=Name(",
        "    id='x',",
    ]
