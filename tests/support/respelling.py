"""Mechanical rewrites that keep a program's meaning, so that no test depends on a spelling."""

import ast
import inspect
import itertools
import textwrap

from sources import define

SCOPES = (ast.FunctionDef, ast.ClassDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
STRICT = (ast.BinOp, ast.UnaryOp, ast.Subscript, ast.Slice, ast.Attribute, ast.Call, ast.Tuple)


def own_nodes(statements):
    """The nodes of one scope."""
    for node in statements:
        yield node
        if not isinstance(node, SCOPES + COMPREHENSIONS):
            yield from own_nodes(ast.iter_child_nodes(node))


def suites(node):
    for inner in list(own_nodes(node.body)):
        for field in ("body", "orelse", "finalbody"):
            suite = getattr(inner, field, None)
            if isinstance(suite, list) and suite and not isinstance(inner, SCOPES):
                yield suite


def names(nodes, context=ast.expr_context):
    return {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, context)}


def name_subexpressions(function):
    """`a[i:i + 2]` becomes `t = i + 2` and `a[i:t]`, in Python's order of evaluation."""
    serial = itertools.count()

    def operands_named(node, before):
        is_comparison = isinstance(node, ast.Compare) and len(node.ops) == 1
        if is_comparison or isinstance(node, (*STRICT, ast.keyword)):
            for field, value in ast.iter_fields(node):
                if isinstance(value, list):
                    value[:] = [named(item, before) for item in value]
                elif isinstance(value, ast.expr):
                    setattr(node, field, named(value, before))
        return node

    def named(node, before):
        node = operands_named(node, before)
        has_slice = any(isinstance(n, ast.Slice) for n in (node, *getattr(node, "elts", ())))
        if has_slice or isinstance(node, ast.Constant | ast.Starred | ast.Name | ast.keyword):
            return node
        if not isinstance(node, ast.expr):
            return node
        name = f"part{next(serial)}"
        before.append(ast.Assign([ast.Name(name, ast.Store())], node))
        return ast.Name(name, ast.Load())

    for suite in [function.body, *suites(function)]:
        rewritten = []
        for statement in suite:
            if isinstance(statement, ast.Assign | ast.Return | ast.Expr) and statement.value:
                operands_named(statement.value, rewritten)
            elif isinstance(statement, ast.If):
                statement.test = named(statement.test, rewritten)
            elif isinstance(statement, ast.For):
                statement.iter = named(statement.iter, rewritten)
            rewritten.append(statement)
        suite[:] = rewritten


def move_suites_into_helpers(function):
    """Each innermost suite that does not jump becomes a closure, which is called in its place."""
    stays = (ast.Return, ast.Break, ast.Continue, ast.Yield, ast.Global, ast.Nonlocal, ast.Import)
    shared = set()
    for serial, suite in enumerate(list(suites(function))):
        nodes = list(own_nodes(suite))
        if any(isinstance(node, stays) or hasattr(node, "body") for node in nodes):
            continue
        if "set_loop_options" in names(nodes):
            continue
        assigned = names(ast.walk(ast.Module(suite, [])), ast.Store | ast.Del) & names(
            own_nodes(function.body), ast.Store | ast.Del
        )
        helper, call = ast.parse(f"def helper{serial}(): pass\nhelper{serial}()").body
        helper.body = [ast.Nonlocal(sorted(assigned))] * bool(assigned) + suite
        suite[:] = helper, call
        shared |= assigned
    declared = [n.names for n in own_nodes(function.body) if isinstance(n, ast.Global)]
    for name in sorted(shared.difference(*declared)):
        function.body.insert(0, ast.parse(f"{name}: object").body[0])


def turn_locals_into_attributes(function):
    """Those that only plain and augmented assignments bind, and no inner scope mentions."""
    nodes = list(own_nodes(function.body))
    targets = [t for n in nodes if isinstance(n, ast.Assign) for t in n.targets]
    targets += [n.target for n in nodes if isinstance(n, ast.AugAssign)]
    assigned = set(own_nodes(targets))
    others = [n for n in ast.walk(function) if n not in assigned]
    fixed = names(others, ast.Store | ast.Del) | names(set(others).difference(nodes))
    fixed |= {n.arg for n in others if isinstance(n, ast.arg)}
    fixed = fixed.union(*(n.names for n in others if isinstance(n, ast.Global | ast.Nonlocal)))
    fixed |= {getattr(n, "name", None) for n in others}
    moved = names(assigned, ast.Store) - fixed

    class Mover(ast.NodeTransformer):
        def visit_Name(self, node):
            owner = ast.Name("own", ast.Load())
            return ast.Attribute(owner, node.id, node.ctx) if node.id in moved else node

    if moved:
        Mover().visit(function)
        function.body.insert(0, ast.parse("own = Own()").body[0])


class Own:
    pass


RESPELLINGS = {
    "named": name_subexpressions,
    "helpers": move_suites_into_helpers,
    "attributes": turn_locals_into_attributes,
}


def _source(text, respelling):
    function = ast.parse(text).body[0]
    function.decorator_list = []
    RESPELLINGS.get(respelling, id)(function)
    return ast.unparse(ast.fix_missing_locations(function))


def respellings_of(text):
    """Those that change this source. The others would only repeat its own test."""
    text = textwrap.dedent(text)
    own = _source(text, None)
    return [name for name in RESPELLINGS if _source(text, name) != own]


def respelt(program, respelling):
    source = _source(textwrap.dedent(inspect.getsource(program)), respelling)
    print(source)  # pytest shows it beside a failure.
    outside = program.__globals__ | inspect.getclosurevars(program).nonlocals
    return define(source, program.__name__, **outside, Own=Own)
