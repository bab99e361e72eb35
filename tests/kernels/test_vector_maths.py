"""The SIMD elementary functions, compiled for this machine and compared with wider arithmetic."""

import ctypes
import ctypes.util
import functools
import itertools
import re

import numpy as np
import pytest

from converter.kernels.llvm.maths import VECTOR_FUNCTIONS, vector_function

llvm = pytest.importorskip("llvmlite.binding")

TYPES = {32: np.float32, 64: np.float64}
BINARY = {"pow", "atan2"}
NUMPY_NAMES = {
    "pow": "power",
    "asin": "arcsin",
    "acos": "arccos",
    "atan": "arctan",
    "atan2": "arctan2",
}
#: The greatest error allowed, in ULP.
BOUNDS = dict.fromkeys(VECTOR_FUNCTIONS, 0.6) | {"erf": 0.8}

every_function = pytest.mark.parametrize("name", sorted(VECTOR_FUNCTIONS))
both_widths = pytest.mark.parametrize("bits", TYPES)


def module_text(name, bits, lanes, has_fma):
    """A module whose `apply(count, output, first, second)` maps the function over arrays."""
    symbol, pieces = vector_function(name, bits, lanes, has_fma)
    scalar = "float" if bits == 32 else "double"
    vector = f"<{lanes} x {scalar}>"
    arguments = f"{vector} %a, {vector} %b" if name in BINARY else f"{vector} %a"
    return "\n".join(pieces) + (
        f"""
        define void @apply(i64 %count, ptr %output, ptr %first, ptr %second) {{
        entry:
          br label %loop
        loop:
          %i = phi i64 [0, %entry], [%next, %loop]
          %a.at = getelementptr {scalar}, ptr %first, i64 %i
          %b.at = getelementptr {scalar}, ptr %second, i64 %i
          %result.at = getelementptr {scalar}, ptr %output, i64 %i
          %a = load {vector}, ptr %a.at, align 4
          %b = load {vector}, ptr %b.at, align 4
          %result = call {vector} @{symbol}({arguments})
          store {vector} %result, ptr %result.at, align 4
          %next = add i64 %i, {lanes}
          %more = icmp ult i64 %next, %count
          br i1 %more, label %loop, label %done
        done:
          ret void
        }}"""
    )


def optimised(text):
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), jit=True
    )
    module = llvm.parse_assembly(text)
    module.verify()
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    builder.getModulePassManager().run(module, builder)
    return module, machine


def compile_text(text, bits):
    engine = llvm.create_mcjit_compiler(*optimised(text))
    engine.finalize_object()
    signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * 3)

    def apply(*arguments):
        count = len(arguments[0])
        padded = [np.pad(np.asarray(a, TYPES[bits]), (0, -count % 32), "edge") for a in arguments]
        output = np.empty_like(padded[0])
        signature(engine.get_function_address("apply"))(
            len(output), output.ctypes.data, padded[0].ctypes.data, padded[-1].ctypes.data
        )
        return output[:count]

    return apply


@functools.cache
def compiled(name, bits, lanes=8, has_fma=True):
    return compile_text(module_text(name, bits, lanes, has_fma), bits)


@functools.cache
def rare_lanes(name, bits):
    """Tells which lanes go to libm, by putting a mark in the place of its result."""
    mark = f"bitcast i{bits} -1 to {'float' if bits == 32 else 'double'}"
    text = re.sub(r"call \w+ %function\(.*", mark, module_text(name, bits, 8, True))
    marked = compile_text(text, bits)
    return lambda *arguments: marked(*arguments).view(f"i{bits // 8}") == -1


def from_libm(name, bits, *arguments):
    scalar = ctypes.c_float if bits == 32 else ctypes.c_double
    function = getattr(ctypes.CDLL(ctypes.util.find_library("m")), name + "f" * (bits == 32))
    function.restype, function.argtypes = scalar, [scalar] * len(arguments)
    return np.array([function(*items) for items in zip(*arguments, strict=True)], TYPES[bits])


def reference(name, bits, *arguments):
    if bits == 64 and np.finfo(np.longdouble).nmant < 63:
        pytest.skip("long double is no wider than double here")
    if name == "erf" and bits == 32:
        return from_libm(name, 64, *arguments)
    if name == "erf":
        mpmath = pytest.importorskip("mpmath")
        with mpmath.workdps(25):
            return np.array([np.longdouble(str(mpmath.erf(x))) for x in arguments[0].tolist()])
    wide = np.float64 if bits == 32 else np.longdouble
    with np.errstate(all="ignore"):
        return getattr(np, NUMPY_NAMES.get(name, name))(*(a.astype(wide) for a in arguments))


def ulp_errors(actual, exact):
    info = np.finfo(actual.dtype)
    with np.errstate(all="ignore"):
        exponent = np.where(exact == 0, info.minexp, np.frexp(exact)[1] - 1).clip(info.minexp)
        errors = np.abs(actual - exact) / np.ldexp(np.ones_like(exact), exponent - info.nmant)
        is_same_limit = ~np.isfinite(actual) & identical(actual, exact.astype(actual.dtype))
    return np.where(is_same_limit, 0, np.where(np.isnan(errors), np.inf, errors))


def identical(a, b):
    return (a == b) & (np.signbit(a) == np.signbit(b)) | np.isnan(a) & np.isnan(b)


def samples(name, bits, count, seed=0):
    """Arguments of every size, with most of them where the algorithms work hardest."""
    random, info = np.random.default_rng(seed), np.finfo(TYPES[bits])
    largest_exponent = np.log(float(info.max))

    def spread(low, high):
        return np.exp2(random.uniform(low, high, count)) * random.choice([-1, 1], count)

    def mixture():
        groups = [random.uniform(-size, size, count) for size in (1, 2, 7, 40)]
        groups += [random.uniform(-1.5, 1.5, count) * largest_exponent, spread(-60, 45)]
        groups += [spread(info.minexp - info.nmant, info.maxexp), 1 + spread(-info.nmant, 0)]
        return np.concatenate(groups)

    with np.errstate(all="ignore"):
        first = mixture().astype(TYPES[bits])
        if name not in BINARY:
            return [first]
        second = random.permutation(mixture())
        if name == "pow":
            # Results over the whole range, since the logarithm's error grows with the result's.
            target = random.uniform(-1.1, 1.1, len(first)) * largest_exponent
            related = target / np.log(np.abs(first))
            related = np.where(first < 0, np.round(related), related)
        else:
            related = first * random.uniform(-3, 3, len(first))
        return [np.tile(first, 2), np.concatenate([second, related]).astype(TYPES[bits])]


def special_values(name, bits):
    info = np.finfo(TYPES[bits])
    sizes = [0, info.smallest_subnormal, info.tiny / 2, info.tiny, info.max, np.inf, np.nan]
    if name in BINARY:
        sizes += [0.5, 1, 2, 3, 2.0**info.nmant + 1, 2.0 ** (info.nmant + 1)]
    values = np.array([*sizes, *(-size for size in sizes)], TYPES[bits])
    return [axis.ravel() for axis in np.meshgrid(*[values] * (1 + (name in BINARY)))]


@both_widths
@every_function
def test_each_lane_is_within_the_bound_or_comes_from_libm(name, bits):
    arguments = samples(name, bits, 300 if name == "erf" else 5000)
    actual = compiled(name, bits)(*arguments)
    errors = ulp_errors(actual, reference(name, bits, *arguments))
    is_rare = rare_lanes(name, bits)(*arguments)
    assert errors[~is_rare].max() < BOUNDS[name]
    theirs = from_libm(name, bits, *(argument[is_rare] for argument in arguments))
    assert identical(actual[is_rare], theirs).all()


@both_widths
@every_function
def test_special_values_are_those_of_libm(name, bits):
    arguments = special_values(name, bits)
    actual, expected = compiled(name, bits)(*arguments), from_libm(name, bits, *arguments)
    # Where a result is inexact, libm may be the one that rounds it the wrong way.
    is_right = identical(actual, expected)
    is_right |= (actual != expected) & (ulp_errors(actual, reference(name, bits, *arguments)) < 0.5)
    assert np.transpose(arguments)[~is_right].tolist() == []


@both_widths
def test_representable_results_are_exact(bits):
    info = np.finfo(TYPES[bits])

    def check(name, expected, *arguments):
        np.testing.assert_array_equal(compiled(name, bits)(*arguments), expected, err_msg=name)

    k = np.arange(info.minexp - info.nmant, info.maxexp)
    check("exp2", 2.0**k, k)
    check("log2", k, 2.0**k)
    check("pow", 2.0**k, np.full(len(k), 2), k)
    k = range(11 if bits == 32 else 23)
    check("log10", k, [float(10**n) for n in k])
    for name in ("log", "log2", "log10", "acos"):
        assert identical(compiled(name, bits)([1]), 0.0).all()
    (x,) = samples("exp", bits, 500)
    check("pow", x, x, np.ones_like(x))
    check("pow", 1, x, np.zeros_like(x))
    check("pow", 1, np.ones_like(x), x)
    roots = np.arange(4000.0)
    check("pow", roots, roots**2, np.full(len(roots), 0.5))
    powers = [
        (float(base**exponent), base, exponent)
        for base, exponent in itertools.product(range(-100, 100), range(40))
        if abs(base**exponent) < 2**info.nmant
    ]
    check("pow", *zip(*powers, strict=True))


@both_widths
@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_arguments_next_to_a_multiple_of_half_pi(name, bits):
    far = np.exp2(np.random.default_rng(0).uniform(17, 41, 20_000)).round() if bits == 64 else []
    multiples = np.concatenate([np.arange(1, 83_000), far]).astype(np.longdouble)
    x = (multiples * np.arccos(np.longdouble(0))).astype(TYPES[bits])
    assert ulp_errors(compiled(name, bits)(x), reference(name, bits, x)).max() < BOUNDS[name]


@both_widths
@pytest.mark.parametrize("name, lanes", [("exp", 2), ("log", 4), ("sin", 32), ("pow", 16)])
def test_a_lane_depends_neither_on_its_neighbours_nor_on_their_number(name, bits, lanes):
    arguments = samples(name, bits, 500)
    order = np.random.default_rng(1).permutation(len(arguments[0]))
    shuffled = compiled(name, bits, lanes)(*(argument[order] for argument in arguments))
    assert identical(shuffled, compiled(name, bits)(*arguments)[order]).all()


@both_widths
@pytest.mark.parametrize(
    "name, arguments",
    [
        ("exp", [[0, -1e4, -np.inf, 1e4, np.nan]]),
        ("log", [[0, -0.0, 1, 1e-30]]),
        ("sin", [[0, 1e5, -1e-30]]),
        ("pow", [[0, 0, 0, -2, 0.5, 1.0001], [2.5, 0, -1, 3, 1e4, 1e4]]),
        ("atan2", [[0, 0, 1, 0], [0, 1, 0, -1]]),
    ],
)
def test_common_arguments_do_not_call_libm(name, arguments, bits):
    assert not rare_lanes(name, bits)(*arguments).any()


@both_widths
@pytest.mark.parametrize("name", ["exp", "atan2"])
def test_without_fma_the_results_are_those_of_libm(name, bits):
    assert "llvm.fma" not in module_text(name, bits, 4, has_fma=False)
    arguments = samples(name, bits, 20)
    actual = compiled(name, bits, 4, has_fma=False)(*arguments)
    assert identical(actual, from_libm(name, bits, *arguments)).all()


def test_the_pieces_of_all_functions_fit_in_one_module():
    choices = itertools.product(VECTOR_FUNCTIONS, TYPES, (2, 4, 8, 16, 32), (False, True))
    pieces = {piece for choice in choices for piece in vector_function(*choice)[1]}
    llvm.parse_assembly("\n".join(pieces)).verify()
    assert "declare double @sin(double)" in pieces
    assert (
        "declare <4 x double> @llvm.fma.v4f64(<4 x double>, <4 x double>, <4 x double>)" in pieces
    )


def test_sine_and_cosine_of_one_argument_share_their_work():
    def multiplications(*names):
        functions = [vector_function(name, 64, 4, True) for name in names]
        lines = [*{piece for _, pieces in functions for piece in pieces}]
        lines.append("define void @both(<4 x double> %x, ptr %output) {")
        for index, (symbol, _) in enumerate(functions):
            lines.append(f"%y{index} = call <4 x double> @{symbol}(<4 x double> %x)")
            lines.append(f"store volatile <4 x double> %y{index}, ptr %output")
        module, _ = optimised("\n".join([*lines, "ret void }"]))
        return str(module).count("@llvm.fma")

    assert "alwaysinline" in vector_function("sin", 64, 4, True)[1][-1]
    assert multiplications("sin", "cos") == multiplications("sin")


@pytest.mark.parametrize("request_", [("gamma", 64, 4), ("exp", 16, 4), ("exp", 64, 3)])
def test_an_unknown_function_or_shape_is_refused(request_):
    with pytest.raises(ValueError, match="there is no vector"):
        vector_function(*request_, True)
