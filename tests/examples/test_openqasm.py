"""The example's output is parsed by the reference parser and run beside the Python it came from."""

import ast
import itertools
import operator
import runpy
import types
from collections import ChainMap
from pathlib import Path

import openqasm3
import pytest

import converter
from converter import StagingError

PATH = Path(__file__).parents[2] / "examples" / "openqasm.py"
EXAMPLE = runpy.run_path(str(PATH))
gate, measure, to_qasm = EXAMPLE["gate"], EXAMPLE["measure"], EXAMPLE["to_qasm"]

OPERATORS = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "==": operator.eq, "!=": operator.ne,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "&&": operator.and_, "||": operator.or_,
}  # fmt: skip
TYPES = {"BoolType": bool, "BitType": bool, "IntType": int, "FloatType": float}


class Device:
    """Gives scripted measurement results, then ones, and notes what it is asked to do."""

    def __init__(self, outcomes):
        self.outcomes, self.log = itertools.chain(outcomes, itertools.repeat(True)), []

    def gate(self, name, *qubits, angle=None):
        self.log.append((name, qubits, angle))

    def measure(self, qubit):
        self.log.append(("measure", qubit))
        return next(self.outcomes)

    def run_python(self, function):
        namespace = {"gate": self.gate, "measure": self.measure}
        for each in (correct, function):
            namespace[each.__name__] = types.FunctionType(each.__code__, namespace)
        return namespace[function.__name__](), self.log

    def run_qasm(self, program):
        scope = ChainMap()
        self.run(program.statements, scope)
        return scope.get("result"), self.log

    def run(self, statements, scope):
        for node in statements:
            match type(node).__name__:
                case "ClassicalDeclaration" | "IODeclaration":
                    assert node.identifier.name not in scope.maps[0]
                    start = getattr(node, "init_expression", None)
                    scope[node.identifier.name] = start and self.value(start, scope)
                case "ClassicalAssignment":
                    home = next(names for names in scope.maps if node.lvalue.name in names)
                    home[node.lvalue.name] = self.value(node.rvalue, scope)
                case "QuantumGate":
                    angle = self.value(node.arguments[0], scope) if node.arguments else None
                    qubits = [self.value(qubit, scope) for qubit in node.qubits]
                    self.gate(node.name.name, *qubits, angle=angle)
                case "BranchingStatement":
                    taken = self.value(node.condition, scope)
                    self.run(node.if_block if taken else node.else_block, scope.new_child())
                case "WhileLoop":
                    while self.value(node.while_condition, scope):
                        self.run(node.block, scope.new_child())
                case "ForInLoop":
                    span = node.set_declaration
                    start, end, step = (
                        self.value(part, scope) for part in (span.start, span.end, span.step)
                    )
                    for index in range(start, end + step, step):
                        self.run(node.block, scope.new_child({node.identifier.name: index}))
                case other:
                    assert other in ("Include", "QubitDeclaration")

    def value(self, node, scope):
        match type(node).__name__:
            case "Identifier":
                assert scope[node.name] is not None
                return scope[node.name]
            case "IndexedIdentifier":
                return self.value(node.indices[0][0], scope)
            case "QuantumMeasurement":
                return self.measure(self.value(node.qubit, scope))
            case "Cast":
                return TYPES[type(node.type).__name__](self.value(node.argument, scope))
            case "UnaryExpression":
                apply = {"!": operator.not_, "-": operator.neg}[node.op.name]
                return apply(self.value(node.expression, scope))
            case "BinaryExpression":
                sides = self.value(node.lhs, scope), self.value(node.rhs, scope)
                return OPERATORS[node.op.name](*sides)
        return node.value


def correct(qubit, name):
    if measure(qubit):
        gate(name, 2)


def teleport():
    gate("h", 1)
    gate("cx", 1, 2)
    gate("cx", 0, 1)
    gate("h", 0)
    correct(1, "x")
    correct(0, "z")


def repeat_until_success():
    tries = 0
    while not measure(0):
        gate("h", 0)
        tries += 1
    return tries


def count_ones():
    ones = 0
    for qubit in range(3):
        gate("h", qubit)
        ones += measure(qubit)
    if ones >= 2:
        gate("x", 0)
    elif ones:
        gate("y", 0)
    else:
        gate("z", 0)
    return ones


def loop_on_a_count():
    count = measure(0) + measure(1)
    for step in range(count):
        gate("rz", 2, angle=0.5 * step)


def stop_early():
    for qubit in range(2, -1, -1):
        if measure(qubit):
            break
        gate("x", qubit)
    else:
        gate("h", 0)


def skip_and_return():
    while True:
        if not measure(0):
            continue
        if measure(1):
            return 1
        gate("s", 0)
        if measure(2):
            return 2


def short_circuit():
    if measure(0) and not measure(1) or measure(2):
        gate("t", 0)


def swap_in_a_loop():
    first, second = 0, 1
    while not measure(0):
        first, second = second, first + second
    return first


def nested_loops():
    angle = 0
    for outer in range(2):
        for inner in range(2):
            angle = angle + 0.25 if measure(outer + inner) else angle * 2
    gate("rx", 0, angle=angle)


def python_values_stay_python():
    names = ["x", "y", "z"]
    for qubit in range(3):
        if measure(qubit):
            gate(names[qubit], qubit)


PROGRAMS = [
    teleport, repeat_until_success, count_ones, loop_on_a_count, stop_early, skip_and_return,
    short_circuit, swap_in_a_loop, nested_loops, python_values_stay_python,
]  # fmt: skip


@pytest.mark.parametrize("function", PROGRAMS)
def test_the_circuit_does_what_the_python_does_for_all_outcomes(function):
    program = openqasm3.parse(to_qasm(function, qubits=3))
    for outcomes in itertools.product([False, True], repeat=5):
        assert Device(outcomes).run_qasm(program) == Device(outcomes).run_python(function)


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (teleport, openqasm3.ast.BranchingStatement),
        (repeat_until_success, openqasm3.ast.WhileLoop),
        (count_ones, openqasm3.ast.ForInLoop),
    ],
)
def test_control_flow_is_kept(function, kind):
    assert kind in map(type, openqasm3.parse(to_qasm(function, qubits=3)).statements)


def test_a_gate_names_the_users_line():
    line = correct.__code__.co_firstlineno + 2
    assert f"x q[2];  // line {line}\n" in to_qasm(teleport, qubits=3)


def test_what_the_back_end_lacks_is_a_located_error():
    def checked():
        assert measure(0)

    with pytest.raises(StagingError, match="`check`, which OpenQasm does not provide") as caught:
        to_qasm(checked, qubits=1)
    assert caught.value.location.line == checked.__code__.co_firstlineno + 1


def test_the_example_is_short_and_uses_public_names_only():
    source = PATH.read_text()
    public = {"converter": converter.__all__, "converter.backends": converter.backends.__all__}
    assert len(source.splitlines()) < 200
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("converter"):
            assert {alias.name for alias in node.names} <= set(public[node.module])
