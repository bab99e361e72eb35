import gast
import pytest

from converter.pyct.parser import parse, parse_expression
from converter.pyct.printer import to_source
from converter.pyct.templates import constant, replace, replace_as_expression
from converter.pyct.trees import to_ast


def run(statements, **names):
    exec(compile(to_ast(gast.Module(statements, [])), "<test>", "exec"), names)
    return names


def test_names_expressions_and_statements():
    statements = replace(
        """
        def name(parameters, last: int = default):
            body
            return result
        """,
        name="f",
        parameters=["a", "b"],
        last="c",
        default=constant(4),
        body=parse("a += b; a *= c").body,
        result=parse_expression("a + 1"),
    )
    assert run(statements)["f"](1, 2) == 13


def test_a_string_replaces_every_kind_of_name():
    template = "class n:\n    global n\n    import n as n\n    n.n(n=n)"
    assert to_source(replace(template, n="Z")) == (
        "class Z:\n    global Z\n    import Z as Z\n    Z.Z(Z=Z)"
    )


def test_a_node_leaves_attributes_and_keywords_of_its_name_alone():
    result = replace_as_expression("x.value(value=value)", value=constant("a b"))
    assert to_source(result) == "x.value(value='a b')"


def test_lists_are_spliced():
    items = ["a", constant(1)]
    result = replace_as_expression("f(0, items, (items,), [none])", items=items, none=())
    assert to_source(result) == "f(0, a, 1, (a, 1), [])"


def test_what_is_left_empty_stays_valid():
    template = "try:\n nonlocal none\n del none\nexcept E: none\nelse: none\nfinally: none"
    assert to_source(replace(template, none=[])) == (
        "try:\n    pass\nexcept E:\n    pass\nfinally:\n    pass"
    )


def test_contexts_are_mended_without_changing_the_replacement():
    target = parse_expression("(a, [b, *c], d[i])")
    names = run(replace("t = 1, (2, 3), 4; r = t", t=target), d={}, i=0)
    assert names["r"] == (1, [2, 3], 4)
    assert {type(node.ctx) for node in gast.walk(target) if hasattr(node, "ctx")} == {gast.Load}

    stored = parse("a = 1").body[0].targets[0]
    names = run(replace("r = t; del t", t=stored), a=5)
    assert names["r"] == 5
    assert "a" not in names


def test_a_replacement_is_copied_only_for_further_uses():
    value = parse("\n\nf(x)").body[0].value
    result = replace_as_expression("v + v", v=value)
    assert result.left is value
    assert result.right.args[0] is not value.args[0]
    assert result.right.lineno == 3
    assert not hasattr(result, "lineno")


def test_a_replacement_is_not_searched_for_placeholders():
    assert to_source(replace("a + b", a=parse_expression("b"), b="c")) == "b + c"


def test_each_result_is_fresh():
    replace("f(x)")[0].value.args.clear()
    assert to_source(replace("f(x)")) == "f(x)"


def test_a_string_constant_in_the_template_is_no_placeholder():
    assert to_source(replace("f('x', x)", x="y")) == "f('x', y)"


@pytest.mark.parametrize(
    ("template", "replacements", "error", "message"),
    [
        ("if test: pass", {"tset": "x"}, ValueError, "tset"),
        ("f(x)", {"x": "a + b"}, ValueError, "never parsed"),
        ("f(x)", {"x": "None"}, ValueError, "never parsed"),
        ("f.x", {"x": "a.b"}, ValueError, "never parsed"),
        ("f.x", {"x": constant(1)}, TypeError, "needs a name"),
        ("f(x)", {"x": 1}, TypeError, "templates.constant"),
        ("f(x)", {"x": gast.Pass()}, TypeError, "expression"),
        ("x + 1", {"x": ["a", "b"]}, TypeError, "list"),
        ("x = 1", {"x": constant(1)}, TypeError, "binds"),
    ],
)
def test_mistakes_fail_at_once(template, replacements, error, message):
    with pytest.raises(error, match=message):
        replace(template, **replacements)


def test_a_statement_is_not_an_expression():
    with pytest.raises(ValueError, match="single expression"):
        replace_as_expression("x = 1")
