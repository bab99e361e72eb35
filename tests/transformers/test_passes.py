"""Each pass on its own: what it generates runs on Python values and on traced ones."""

import ast

import gast
import pytest
from sources import define

from converter import Base, ConversionError, convert, current_scope, set_loop_options, to_code
from converter.pyct import printer, templates
from converter.testing import apply_passes, source_after
from converter.transformers.forms import pipeline
from converter.transformers.forms.context import Context
from converter.transformers.function_body import FunctionBodyTransformer


def if_statement(x):
    if x > 5:
        y = x * 2
    elif x > 2:
        return -x
    else:
        y = 0
    return y


def while_loop(x):
    while x < 20:
        x = x * 2 + 1
    else:
        x = x + 100
    return x


def for_loop(x):
    total = 0
    for item in x * ONES:
        total = total * 2 + item
    return total


def logical(x):
    return (x and x + 1) or 7, not x, 2 < x <= 4, x in (1, 3)


def conditional_expression(x):
    return x * 2 if x > 2 else -x


def match_statement(x):
    match x:
        case 0 | 3:
            return 1
        case _:
            return x


def comprehension(x):
    return sum(x + k for k in range(3) if x > k)


assertion = define("def f(x):\n    assert x < 50\n    return x")  # Out of pytest's reach.


def optional(x):
    best = None
    if x > 2:
        best = x
    if best is None:
        return -1
    return best


def items(x):
    return [5, 6, 7, 8, 9, 10, 11][x]


def call(x):
    return max(x, 2) + int(x / 2)


PASSES = {kind.__name__.removesuffix("Transformer"): kind for kind in pipeline.BUILT_IN}
CASES = [
    (if_statement, ["If"]),
    (while_loop, ["While"]),
    (for_loop, ["For"]),
    (logical, ["Logical"]),
    (conditional_expression, ["ConditionalExpression"]),
    (match_statement, ["Match"]),
    (comprehension, ["Comprehension", "Call", "FunctionBody"]),
    (assertion, ["Assert"]),
    (optional, ["Optional", "If", "Boundary", "FunctionBody"]),
    (items, ["Item", "FunctionBody"]),
    (call, ["Call", "FunctionBody"]),
]
ONES = pytest.importorskip("numpy").ones(3, int)


@pytest.mark.parametrize(("function", "names"), CASES)
def test_on_python_values(function, names):
    converted = apply_passes(function, *(PASSES[name] for name in names))
    assert converted.__code__.co_code != function.__code__.co_code
    assert [converted(x) for x in range(7)] == [function(x) for x in range(7)]


@pytest.mark.parametrize(("function", "names"), CASES)
def test_on_traced_values(function, names):
    jax = pytest.importorskip("jax")
    staged = jax.jit(apply_passes(function, *(PASSES[name] for name in names)))
    assert [staged(x) for x in range(7)] == [function(x) for x in range(7)]


def test_function_body_wraps_every_body_below_its_docstring():
    def outer():
        """Doc."""

        class _Model:
            async def __run(self):
                return current_scope()

            def _(self):
                """Only a docstring."""

        return _Model

    (tree,) = ast.parse(source_after(outer, PASSES["FunctionBody"])).body
    functions = [n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)]
    assert [ast.unparse(function.body[-1].items[0]) for function in functions] == [
        "ag__.function_scope('outer')",
        "ag__.function_scope('Model/run')",
        "ag__.function_scope('Model/_')",
    ]
    assert [len(function.body) for function in functions] == [2, 1, 2]
    model = apply_passes(outer, PASSES["FunctionBody"])()
    assert (model._.__doc__, model()._()) == ("Only a docstring.", None)
    with pytest.raises(StopIteration, match="Model/run"):
        model()._Model__run().send(None)


def test_the_whole_pipeline_leaves_just_the_scope_in_the_body():
    function = ast.parse(to_code(if_statement)).body[0]
    assert [ast.unparse(s.items[0]) for s in function.body] == [
        "ag__.function_scope('if_statement')"
    ]


def test_base_knows_the_enclosing_entities():
    seen = []

    class Spy(Base):
        def visit_Constant(self, node):
            seen.append([getattr(entity, "name", "lambda") for entity in self.enclosing_entities])
            return node

    def outer():
        class Inner:
            def method(self):
                return lambda: 1

        return 2

    apply_passes(outer, Spy)
    assert seen == [["outer", "Inner", "method", "lambda"], ["outer"]]


def test_statements_that_a_pass_makes_are_staged_too():
    class Clamp(Base):
        def visit_Return(self, node):
            result = self.ctx.namer.fresh("result")
            template = "result = value\nif result > 3: return 3\nreturn result"
            return templates.replace(template, result=result, value=node.value)

    jax = pytest.importorskip("jax")
    staged = jax.jit(convert(conditional_expression, passes=[Clamp]))
    assert [staged(x) for x in (1, 3)] == [-1, 3]


def test_a_pass_that_returns_nothing_is_named():
    class Forgetful(Base):
        def visit_FunctionDef(self, node):
            self.generic_visit(node)

    with pytest.raises(ConversionError, match="Forgetful turned `items` into NoneType"):
        convert(items, passes=[Forgetful])


def test_misplaced_loop_options_are_refused():
    def f(x):
        while x:
            x -= 1
            set_loop_options(unroll=False)

    with pytest.raises(ConversionError, match=r"line \d+.*first statement"):
        convert(f)


def test_passes_see_gast():
    class Negate(Base):
        def visit_Name(self, node):
            assert isinstance(node, gast.Name)
            is_read = isinstance(node.ctx, gast.Load)
            return templates.replace_as_expression("-x", x=node) if is_read else node

    assert apply_passes(lambda x: x + 1, Negate)(5) == -4


def test_the_function_body_pass_works_on_a_parsed_string():
    ctx = Context.from_source('def f(x):\n    """Doc."""\n    return x\n')
    docstring, scope = FunctionBodyTransformer(ctx).visit(ctx.definition.node).body
    assert docstring.value.value == "Doc."
    assert printer.to_source(scope).split() == "with ag__.function_scope('f'): return x".split()
