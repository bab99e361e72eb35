"""Passes by others: rejecting a construct, and calling their own helpers."""

import gast
import pytest

from converter import Base, ConversionError, convert, current_scope, to_code
from converter.pyct import templates
from converter.testing import apply_passes, source_after


class NoPowers(Base):
    def visit_BinOp(self, node):
        if isinstance(node.op, gast.Pow):
            raise self.ctx.error(node, "`**` is not allowed.")
        return self.generic_visit(node)


def square(x):
    x = abs(x)
    return x**2


def calls_square(x):
    return square(x)


def test_a_rejection_names_the_file_line_and_function():
    with pytest.raises(ConversionError) as caught:
        convert(square, passes=[NoPowers])
    line = square.__code__.co_firstlineno + 2
    assert str(caught.value) == f"{__file__}, line {line}, in square: `**` is not allowed."


def test_a_rejected_callee_does_not_run_unconverted():
    with pytest.raises(ConversionError, match="in square"):
        convert(calls_square, passes=[NoPowers])(2)


def safe_divide(first, second):
    return first / second if second else current_scope()


class SafeDivision(Base):
    def visit_BinOp(self, node):
        self.generic_visit(node)
        if not isinstance(node.op, gast.Div):
            return node
        return templates.replace_as_expression(
            "divide(a, b)", divide=self.ctx.helper(safe_divide), a=node.left, b=node.right
        )


def ratio(safe_divide, helpers):
    return safe_divide / helpers


def test_a_helper_is_not_converted_and_no_name_of_the_users_hides_it():
    converted = convert(ratio, passes=[SafeDivision])
    assert (converted(6, 3), converted(6, 0)) == (2, "ratio")
    assert "safe_divide(safe_divide, helpers)" in to_code(ratio, passes=[SafeDivision])


def test_a_pass_runs_on_its_own():
    assert apply_passes(ratio, SafeDivision)(1, 0) == ""
    assert "function_scope" not in source_after(ratio, SafeDivision)


def test_helpers_of_one_name_stay_apart():
    class Scale(Base):
        def visit_Constant(self, node):
            scaled = self.ctx.helper(lambda: 10 * node.value)
            return templates.replace_as_expression("scaled()", scaled=scaled)

    def pair():
        return [1, 2]

    assert convert(pair, passes=[Scale])() == [10, 20]


def test_a_helper_runs_in_a_staged_block():
    jax = pytest.importorskip("jax")

    def halve_if_large(x):
        if x > 1:
            x = x / 2
        return x

    staged = jax.jit(convert(halve_if_large, passes=[SafeDivision]))
    assert (staged(4.0), staged(1.0)) == (2, 1)
