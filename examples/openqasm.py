"""A back end that turns Python, with control flow on measurement results, into OpenQASM 3."""

import itertools
import re
from contextlib import contextmanager
from contextvars import ContextVar

from converter import StagingError, convert, do_not_convert
from converter.backends import Backend, Location, Trace

_VARIABLE = re.compile(r"\bv\d+\b")


def _operator(symbol, dtype=None, swap=False):
    def apply(self, other):
        left, right = (other, self) if swap else (self, other)
        common = QASM.promote(QASM.type_of(left), QASM.type_of(right)).dtype
        common = "int" if common == "bool" and symbol not in ("&&", "||") else common
        return Value(f"({_text(left, common)} {symbol} {_text(right, common)})", dtype or common)

    return apply


class Value:
    """A classical expression, whose value is known only when the circuit runs."""

    def __init__(self, text, dtype):
        self.text, self.dtype = text, dtype

    def __bool__(self):
        raise StagingError("This value is known only when the circuit runs.")

    __add__, __sub__, __mul__ = (_operator(symbol) for symbol in "+-*")
    __radd__, __rsub__, __rmul__ = (_operator(symbol, swap=True) for symbol in "+-*")
    __eq__, __ne__ = _operator("==", "bool"), _operator("!=", "bool")
    __lt__, __le__, __gt__, __ge__ = (_operator(s, "bool") for s in ("<", "<=", ">", ">="))


def _text(value, dtype):
    if isinstance(value, Value):
        return value.text if value.dtype == dtype else f"{dtype}({value.text})"
    return str({"bool": bool, "int": int, "float": float}[dtype](value)).lower()


def _emit(*lines):
    QASM.lines.get().extend(lines)


def _variable(dtype):
    return Value(f"v{next(QASM.numbers)}", dtype)


def _declare(dtype, value=None):
    variable = _variable(dtype)
    _emit(f"{dtype} {variable.text}{'' if value is None else ' = ' + _text(value, dtype)};")
    return variable


def _assign(variables, values):
    pairs = [(v, x) for v, x in zip(variables, values, strict=True) if v.text != x.text]
    # As in `a, b = b, a`: a value must be read before a variable in it is written.
    for index, (variable, value) in enumerate(pairs):
        if any(earlier.text in _VARIABLE.findall(value.text) for earlier, _ in pairs[:index]):
            pairs[index] = variable, _declare(value.dtype, value)
    _emit(*(f"{variable.text} = {value.text};" for variable, value in pairs))


@contextmanager
def _writing(lines):
    token = QASM.lines.set(lines)
    try:
        yield lines
    finally:
        QASM.lines.reset(token)


def _emit_block(header, lines):
    _emit(header + " {", *("  " + line for line in lines), "}")


class OpenQasm(Backend):
    name = "OpenQASM"
    value_types = (Value,)
    # These are kept on the back end, where staged blocks may change them.
    numbers = itertools.count()
    lines = ContextVar("the lines of the block that is being written", default=None)

    def is_tracing(self):
        return self.lines.get() is not None

    def cast(self, value, to):
        return Value(_text(value, to.dtype), to.dtype)

    def logical_not(self, value):
        return Value(f"(!{value.text})", "bool")

    def logical_and(self, first, second):
        return _operator("&&")(first, second)

    def logical_or(self, first, second):
        return _operator("||")(first, second)

    def trace(self, block, inputs):
        placeholders = [_variable(kind.dtype) for kind in inputs]
        with _writing([]) as lines:
            outputs = block(*placeholders)

        def replay(*given):
            declared = re.findall(r"\b(?:bit|bool|int|float) (v\d+)", "\n".join(lines))
            names = {name: _variable(None).text for name in declared}
            names |= {old.text: new.text for old, new in zip(placeholders, given, strict=True)}

            def renamed(text):
                return _VARIABLE.sub(lambda match: names.get(match[0], match[0]), text)

            _emit(*map(renamed, lines))
            return [Value(renamed(output.text), output.dtype) for output in outputs]

        return Trace(replay, pure=not lines)

    def cond(self, test, then, orelse):
        with _writing([]) as then_lines:
            first = then()
        results = [_declare(value.dtype) for value in first]
        with _writing(then_lines):
            _assign(results, first)
        with _writing([]) as else_lines:
            _assign(results, orelse())
        _emit_block(f"if ({test.text})", then_lines)
        if else_lines:
            _emit_block("else", else_lines)
        return results

    def while_loop(self, body, state, bound, where):
        return self._loop(lambda carried: f"while ({carried[0].text})", body, state)

    def stages_range(self, values):
        return len(values) > 1

    def for_range(self, body, state, values, where):
        index = _variable("int")
        header = f"for int {index.text} in [{values[0]}:{values.step}:{values[-1]}]"
        return self._loop(lambda _: header, lambda *carried: body(index, *carried), state)

    def _loop(self, header, body, state):
        carried = [_declare(value.dtype, value) for value in state]
        with _writing([]) as lines:
            _assign(carried, body(*carried))
        _emit_block(header(carried), lines)
        return carried


QASM = OpenQasm()


@do_not_convert
def gate(name, *qubits, angle=None):
    """Apply one of the gates of stdgates.inc."""
    if not name.isidentifier():
        raise ValueError(f"{name!r} is not the name of a gate.")
    name += "" if angle is None else f"({_text(angle, 'float')})"
    targets = ", ".join(f"q[{_text(qubit, 'int')}]" for qubit in qubits)
    _emit(f"{name} {targets};  // line {Location.current().line}")


@do_not_convert
def measure(qubit):
    result = _variable("bit")
    _emit(f"bit {result.text} = measure q[{_text(qubit, 'int')}];")
    return QASM.cast(result, QASM.type_of(True))


def to_qasm(function, qubits):
    """The program that `function()` describes. What it returns becomes the output `result`."""
    with _writing([]) as lines:
        result = convert(function, backends=[QASM])()
    header = ["OPENQASM 3.0;", 'include "stdgates.inc";', f"qubit[{qubits:d}] q;"]
    if result is not None:
        dtype = QASM.type_of(result).dtype
        header.append(f"output {dtype} result;")
        lines.append(f"result = {_text(result, dtype)};")
    names = {}
    text = "\n".join([*header, *lines, ""])
    return _VARIABLE.sub(lambda match: names.setdefault(match[0], f"v{len(names)}"), text)


def flips_until_one():
    flips = 1
    gate("h", 0)
    while not measure(0):
        gate("h", 0)
        flips += 1
    return flips


if __name__ == "__main__":
    print(to_qasm(flips_until_one, qubits=1), end="")
