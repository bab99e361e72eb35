"""An operation on scalars or vectors. Each is rounded by itself, and none can trap."""

from __future__ import annotations

from collections.abc import Sequence

from converter.kernels.ir.graph import FLOAT64, DType, Operation, Value, range_of_dtype
from converter.kernels.ir.operations import FROM_C
from converter.kernels.llvm.maths import VECTOR_FUNCTIONS, vector_function
from converter.kernels.llvm.text import FALSE, Code, Term, literal, split_type, type_of, word

_PURE = "nounwind willreturn memory(none)"
_ON_FLOATS = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "rem": "frem"}
_ON_FLOATS |= {"eq": "fcmp oeq", "ne": "fcmp une", "lt": "fcmp olt", "le": "fcmp ole"}
_FLOAT_INTRINSICS = {name: name for name in ("ceil", "floor", "round", "sqrt")}
_FLOAT_INTRINSICS |= {"abs": "fabs", "round_to_even": "roundeven"}
_SHIFTS = {"shift_left": "shl", "shift_right_logical": "lshr"}


def operation(code: Code, node: Operation, operands: Sequence[Term], has_fma: bool) -> Term:
    name, first, dtype = node.name, operands[0], node.inputs[0].dtype
    lanes = split_type(operands[-1].type)[1]
    kind = type_of(node.output.dtype, lanes)
    if name == "select_n":
        return code.select(first, operands[2], operands[1])
    if name == "convert":
        return converted(code, first, dtype, node.output.dtype)
    if name == "bitcast":
        return code.cast("bitcast", first, kind)
    if lanes > 1 and name in VECTOR_FUNCTIONS:
        symbol, pieces = vector_function(name, 8 * dtype.itemsize, lanes, has_fma)
        code.module.add(*pieces)
        return code.call(kind, symbol, *operands)
    if name in FROM_C or name == "complex_part":
        if lanes == 1:
            return _from_c(code, node, operands)
        by_lane = ([code.lane(x, word(lane)) for x in operands] for lane in range(lanes))
        return code.assembled(kind, (_from_c(code, node, items) for items in by_lane))
    if name in ("div", "rem") and dtype.kind != "f":
        return _division(code, name, node.inputs, *operands)
    if name in ("add", "sub", "mul") and lanes == 1 and dtype.kind == "i":
        cannot_overflow = node.output.form.terms != ((node.output, 1),)
        return code.binary(name + " nsw" * cannot_overflow, *operands)
    return combined(code, name, dtype, *operands)


def combined(code: Code, name: str, dtype: DType, *operands: Term) -> Term:
    """One of the operations that need to know only their operands' dtype."""
    if dtype.kind == "f":
        return _on_floats(code, name, operands[0], operands[-1])
    return _on_integers(code, name, "s" if dtype.kind == "i" else "u", operands[0], operands[-1])


def _on_floats(code: Code, name: str, x: Term, y: Term) -> Term:
    if name in _ON_FLOATS:
        return code.binary(_ON_FLOATS[name], x, y)
    if name in _FLOAT_INTRINSICS:
        return code.intrinsic(_FLOAT_INTRINSICS[name], x)
    if name == "neg":
        return code.let(x.type, f"fneg {x}")
    if name == "is_finite":
        return code.binary("fcmp olt", code.intrinsic("fabs", x), float("inf"))
    if name == "sign":
        return code.select(
            code.binary("fcmp one", x, 0), code.intrinsic("copysign", literal(1, x.type), x), x
        )
    # As in NumPy, a NaN on either side wins.
    extreme = code.select(code.binary({"min": "fcmp olt", "max": "fcmp ogt"}[name], x, y), x, y)
    return code.select(code.binary("fcmp uno", x, x), x, extreme)


def _on_integers(code: Code, name: str, sign: str, x: Term, y: Term) -> Term:
    bits = int(split_type(x.type)[0][1:])
    match name:
        case "eq" | "ne":
            return code.binary(f"icmp {name}", x, y)
        case "lt" | "le":
            return code.binary(f"icmp {sign}{name}", x, y)
        case "min" | "max":
            return code.intrinsic(sign + name, x, y)
        case "not":
            return code.binary("xor", x, -1)
        case "neg":
            return code.binary("sub", literal(0, x.type), x)
        case "abs":
            return code.intrinsic("abs", x, FALSE) if sign == "s" else x
        case "sign":
            capped = code.intrinsic(f"{sign}min", x, literal(1, x.type))
            return code.intrinsic("smax", capped, literal(-1, x.type))
        case "high_product":
            wide = x.type.replace("i64", "i128")
            product = code.binary("mul", *(code.cast("zext", each, wide) for each in (x, y)))
            return code.cast("trunc", code.binary("lshr", product, 64), x.type)
        case "population_count":
            return code.intrinsic("ctpop", x)
        case "clz":
            return code.intrinsic("ctlz", x, FALSE)
        case "shift_right_arithmetic":
            return code.binary("ashr", x, code.intrinsic("umin", y, literal(bits - 1, x.type)))
        case "shift_left" | "shift_right_logical":
            shifted = code.binary(_SHIFTS[name], x, y)
            return code.select(code.binary("icmp ult", y, bits), shifted, literal(0, x.type))
    return code.binary(name, x, y)


def _division(code: Code, name: str, values: Sequence[Value], x: Term, y: Term) -> Term:
    """Dividing by 0 gives all ones and leaves all, and the least integer by -1 wraps, as in XLA."""
    (dividend, divisor), is_signed = values, values[0].dtype.kind == "i"
    # A lane that is switched off may hold a number outside the value's range.
    is_one = split_type(x.type)[1] == 1
    if divisor.low > 0 and (is_one or divisor.constant is not None):
        return code.binary(("s" if dividend.low < 0 else "u") + name, x, y)
    is_zero = traps = code.binary("icmp eq", y, 0)
    if is_signed:
        is_least = code.binary("icmp eq", x, range_of_dtype(dividend.dtype)[0])
        overflows = code.binary("and", is_least, code.binary("icmp eq", y, -1))
        traps = code.binary("or", is_zero, overflows)
    safe = code.select(traps, literal(1, y.type), y)
    if is_one:
        result = code.binary(("s" if is_signed else "u") + name, x, safe)
    else:
        result = _in_floats(code, name, dividend.dtype, x, safe)
    return code.select(is_zero, literal(-1, x.type) if name == "div" else x, result)


def _in_floats(code: Code, name: str, dtype: DType, x: Term, y: Term) -> Term:
    """No processor divides vectors of integers. Floats give the same quotient below 2**52."""
    sign = "s" if dtype.kind == "i" else "u"

    def quickly() -> list[Term]:
        exact = [converted(code, each, dtype, FLOAT64) for each in (x, y)]
        quotient = code.cast(f"fpto{sign}i", code.binary("fdiv", *exact), x.type)
        return [
            quotient if name == "div" else code.binary("sub", x, code.binary("mul", quotient, y))
        ]

    if dtype.itemsize < 8:
        return quickly()[0]
    sizes = code.binary("or", *(combined(code, "abs", dtype, each) for each in (x, y)))
    is_large = code.any(code.binary("icmp uge", sizes, 2**52))
    return code.choose(is_large, lambda: [code.binary(sign + name, x, y)], quickly, is_rare=True)[0]


def converted(code: Code, x: Term, source: DType, target: DType) -> Term:
    kind = type_of(target, split_type(x.type)[1])
    is_wider = target.itemsize > source.itemsize or source.kind == "b"
    if source.kind == "f" and target.kind == "f":
        return code.cast("fpext" if is_wider else "fptrunc", x, kind)
    if target.kind == "f":
        return code.cast("sitofp" if source.kind == "i" else "uitofp", x, kind)
    if source.kind != "f":
        return code.cast(
            "trunc" if not is_wider else "sext" if source.kind == "i" else "zext", x, kind
        )
    # It saturates, and NaN is 0.
    least, most = range_of_dtype(target)
    plain = code.cast("fptosi" if least else "fptoui", x, kind)

    def saturated() -> list[Term]:
        result = plain
        for test, bound, end in ("oge", most + 1, most), ("ole", least, least), ("uno", 0, 0):
            result = code.select(code.binary(f"fcmp {test}", x, bound), literal(end, kind), result)
        return [result]

    if split_type(kind)[1] > 1 or not least:
        return saturated()[0]
    is_outside = code.binary("fcmp uge", code.intrinsic("fabs", x), most + 1)
    return code.choose(is_outside, saturated, lambda: [plain], is_rare=True)[0]


def _from_c(code: Code, node: Operation, operands: Sequence[Term]) -> Term:
    kind = operands[0].type
    if node.name != "complex_part":
        return code.external(kind, node.name + "f" * (kind == "float"), *operands, attributes=_PURE)
    # On x86-64 and ARM64, C passes and returns a complex number as two floats.
    pair = code.external("{double, double}", node.params["function"], *operands, attributes=_PURE)
    return code.let(kind, f"extractvalue {pair}, {node.params['part']}")
