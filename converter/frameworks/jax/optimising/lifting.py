"""Turns a jaxpr into a graph."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend import source_info_util

from converter.backends.failures import Check
from converter.frameworks.jax import jaxprs, versions
from converter.frameworks.jax.checks.marks import Report, is_mark
from converter.frameworks.jax.dims import SIZE
from converter.frameworks.jax.foreign.calls import HOST, fill
from converter.frameworks.jax.jaxprs import Equation
from converter.frameworks.jax.optimising import windows
from converter.frameworks.jax.optimising.expansions import expansion_of
from converter.frameworks.jax.optimising.policy import Policy
from converter.frameworks.jax.printing import PRINT
from converter.frameworks.jax.routines import ROUTINE
from converter.frameworks.jax.subroutines import SUBROUTINE
from converter.frameworks.jax.versions import ClosedJaxpr
from converter.kernels.cpu import ufuncs
from converter.kernels.ir.builder import Builder
from converter.kernels.ir.graph import Operation, Origin, Value, kind_of
from converter.kernels.ir.operations import BASIC, KNOWN
from converter.sizes.dims import Dim

#: Primitives that differ from their operand only for `grad`, `vmap` or `checkpoint`.
_IDENTITIES = {"stop_gradient", "copy", "copy_p", "name"}
#: The other passes know nothing of them.
_ONLY_IN_KERNELS = {"cumprod", "scatter-sub", "scatter-mul", "scatter-min", "scatter-max"}
#: The items of so small a constant array become constants of the code.
_MOST_SPELLED_OUT = 3
_MIRRORED = {"gt": "lt", "ge": "le"}


class Lifter:
    def __init__(
        self,
        build: Builder,
        policy: Policy,
        report: Report | None,
        keeps: Callable[[Equation], bool] | None,
    ) -> None:
        """A check that `report` lists ends the program. A nest that it `keeps` stays as it is."""
        self.build, self._policy, self._report = build, policy, report
        #: Whether the result is only run. If not, what has rules of its own stays as it is.
        self._is_final = policy.is_final
        #: The arrays that the programs hold.
        self.constants: dict[Value, Any] = {}
        #: By position, for the inputs that are written in place: its result, and the input.
        self.written: dict[int, tuple[int, Value]] = {}
        self._scopes = source_info_util.new_name_stack()
        self._next_is_independent = False
        self._keeps, self._is_draw = keeps, False
        self._caller: Equation | None = None

    def nest(
        self, closed: ClosedJaxpr, inputs: Sequence[Value], is_independent: bool
    ) -> list[Value]:
        self._next_is_independent = is_independent
        results = self.call(closed, inputs)
        self._next_is_independent = False
        return results

    def call(self, closed: ClosedJaxpr, inputs: Sequence[Value]) -> list[Value]:
        program, outer = closed.jaxpr, self._scopes
        held = map(self._held, closed.consts, [variable.aval for variable in program.constvars])

        def lift(equation: Equation, operands: list[Value]) -> list[Value]:
            self._scopes = outer + equation.source_info.name_stack
            is_declared = self._next_is_independent and jaxprs.is_loop(equation)
            self._next_is_independent &= not is_declared
            self.build.origin = Origin(
                equation, self._scopes, self._caller or equation, is_declared, self._is_draw
            )
            return self._equation(equation, operands)

        results = jaxprs.interpret(
            program, [*held, *inputs], lift, lambda literal: self._held(literal.val, literal.aval)
        )
        self._scopes = outer
        return results

    def _within(
        self, caller: Equation | None, closed: ClosedJaxpr, inputs: Sequence[Value]
    ) -> list[Value]:
        """JAX caches its own functions' programs, with the lines of each one's first call."""
        outer, self._caller = self._caller, self._caller or caller
        results = self.call(closed, inputs)
        self._caller = outer
        return results

    def trace(self, function: Callable[..., jax.Array], *inputs: Value) -> Value:
        """Add the operations of a function that is written with JAX."""
        origin = self.build.origin
        types = [jax.ShapeDtypeStruct(value.shape, value.dtype) for value in inputs]
        self._scopes = origin.scopes if origin else self._scopes
        (result,) = self.call(jaxprs.trace(lambda *values: [function(*values)], *types), inputs)
        self.build.origin = origin
        return result

    def _held(self, constant: Any, aval: Any) -> Value:
        build, most = self.build, _MOST_SPELLED_OUT if self._policy.makes_kernels else 1
        if isinstance(constant, Dim):
            return build.constant(constant, aval.dtype)
        if 0 < aval.size <= most and kind_of(aval.dtype) in "biufc":
            if not isinstance(constant, jax.core.Tracer):
                items = [build.constant(x, aval.dtype) for x in np.asarray(constant).flat]
                if len(items) > 1:
                    rows, params = [build.reshape(x, (1,)) for x in items], {"dimension": 0}
                    made = (len(items),), aval.dtype
                    items = [build.operation("concatenate", rows, *made, params, lax.concatenate_p)]
                return build.reshape(items[0], aval.shape)
        value = Value(aval.shape, aval.dtype, 0)
        self.constants[value] = constant
        return value

    def _equation(self, equation: Equation, inputs: list[Value]) -> list[Value]:
        name, params = equation.primitive.name, equation.params
        if name in versions.JIT_NAMES and versions.is_plain_jit(params):
            is_jaxs = versions.is_jaxs_own(params["jaxpr"])
            return self._within(equation if is_jaxs else None, params["jaxpr"], inputs)
        if is_mark(equation):
            return [self._check(params["check"], params["written"], *inputs)]
        if name == PRINT.name and self._policy.makes_kernels and self._policy.is_exact:
            return self._print(equation, inputs)
        if name == HOST.name and self._policy.makes_kernels and self._policy.is_exact:
            return self._on_host(equation, inputs)
        if name == SUBROUTINE.name and self._is_final:
            was_draw, self._is_draw = self._is_draw, True
            results = self._within(equation, params["quick"], inputs)
            self._is_draw = was_draw
            return results
        if name == SIZE.name:
            return [self.build.index(params["size"])]
        if name == "trim":
            array = inputs[0]
            if not self._policy.makes_kernels or array.size <= 1:
                return [array]
            made = array.shape, array.dtype
            return [self.build.operation(name, inputs, *made, params, equation.primitive)]
        if name == "loop_nest":
            if self._keeps and self._keeps(equation):
                return self._opaque(equation, inputs)
            source = params["rules"].source(params["quick"], self._policy.makes_kernels)
            return self.nest(source.program, inputs, source.is_independent)
        if name == ROUTINE.name and self._policy.makes_kernels:
            made = params["quick"].out_avals[0]
            return [self.build.operation(params["rules"].name, inputs, made.shape, made.dtype)]
        if self._is_final and "quick" in params:
            return self.call(params["quick"], inputs)
        if self._policy.makes_kernels and (expand := expansion_of(equation)):
            types = [jax.ShapeDtypeStruct(value.shape, value.dtype) for value in inputs]
            return self._within(equation, jaxprs.trace(expand, *types), inputs)
        if self._policy.makes_kernels and name == "optimization_barrier":
            return inputs
        if name == "closed_call" or self._is_final and name.startswith("custom_jvp_call"):
            return self.call(params["call_jaxpr"], inputs)
        stays = name == "device_put" and not any(params["devices"])
        if self._is_final and (stays or name in _IDENTITIES):
            return inputs
        if self._is_final and name == "unless_failed":
            return [self.build.apply("and", inputs[0], self.build.apply("not", inputs[1]))]
        if name == "scan" and _can_index(equation):
            return self._scan(params, inputs)
        if name == "while" and self._is_final and not params["cond_jaxpr"].out_avals[0].shape:
            return self._while(params, inputs)
        if name == "cond" and len(params["branches"]) == 2 and not params.get("branches_platforms"):
            return self._cond(params, inputs)
        avals: list[Any] = [variable.aval for variable in equation.outvars]
        # A scatter to a whole array has no indices.
        sized = inputs[::2] if name.startswith("scatter") and not inputs[1].shape[-1] else inputs
        if len(avals) == 1 and not equation.effects:
            (result,) = avals
            if result.size and all(value.size for value in sized):
                if value := self._operation(equation, inputs):
                    return [value]
            elif self._policy.makes_kernels and (value := self._with_empty(equation, inputs)):
                return [value]
        return self._opaque(equation, inputs)

    def _opaque(self, equation: Equation, inputs: list[Value], **more: Any) -> list[Value]:
        results: list[Any] = [variable.aval for variable in equation.outvars]
        outputs = [self.build.variable(aval.shape, aval.dtype) for aval in results]
        # An equation with no results is there for what it does.
        params = {"called": equation.primitive.name, "has_effects": equation.effects or not outputs}
        node = Operation(inputs, outputs, self.build.origin, [], "opaque", params | more)
        return self.build.place(node)

    def _on_host(self, equation: Equation, inputs: list[Value]) -> list[Value]:
        routine, loop = equation.params["routine"], None
        if routine.ufunc and [dtype for _, dtype in routine.types] == [equation.params["word"]]:
            dtypes = [*(value.dtype for value in inputs), equation.params["word"]]
            loop = ufuncs.symbols_of(routine.ufunc, routine.name, dtypes)
        return self._opaque(equation, inputs, function=functools.partial(fill, routine), ufunc=loop)

    def _print(self, equation: Equation, inputs: list[Value]) -> list[Value]:
        build, when, line = self.build, inputs[0], equation.params["line"]

        def write() -> list[Value]:
            return self._opaque(equation, inputs, function=lambda _, *given: line.write(*given))

        if when.shape or when.equals(True):
            return write()
        return build.place(build.branch(when, [write, list]))

    def _check(self, check: Check, written: Sequence[int], fails: Value, *values: Value) -> Value:
        if self._report is None or check not in self._report.checks:
            return fails
        code, places = self._report.of(check)
        shown, now = values[: check.value_count], values[check.value_count :]
        contents = dict(zip(written, now, strict=True))
        left = {slot: contents.get(at, given) for at, (slot, given) in self.written.items()}
        results = [self.build.constant(code, np.int32), *shown, *left.values()]
        self.build.check(fails, (*places, *left), results.copy)
        return self.build.false

    def _with_empty(self, equation: Equation, inputs: list[Value]) -> Value | None:
        name, build = equation.primitive.name, self.build
        result: Any = equation.outvars[0].aval
        if name == "dynamic_update_slice" or name.startswith("scatter"):
            return inputs[0]
        if not result.size and kind_of(result.dtype) in "biufc":
            return build.full(0, result.shape, result.dtype)
        is_defined = name in ("concatenate", "pad", "dot_general") or name.startswith("reduce_")
        return self._operation(equation, inputs) if is_defined else None

    def _operation(self, equation: Equation, inputs: list[Value]) -> Value | None:
        build, name, params = self.build, equation.primitive.name, equation.params
        aval: Any = equation.outvars[0].aval
        shape, dtype = aval.shape, aval.dtype
        if name == "convert_element_type":
            return build.convert(inputs[0], dtype)
        if name == "squeeze" or name == "reshape" and params["dimensions"] is None:
            return build.reshape(inputs[0], shape)
        if name == "broadcast_in_dim":
            return build.broadcast(inputs[0], shape, params["broadcast_dimensions"])
        if value := windows.lifted(build, equation, inputs):
            return value
        if name == "clamp" and all(value.is_index for value in inputs):
            return build.apply("min", build.apply("max", inputs[1], inputs[0]), inputs[2])
        if name == "add_any":
            name = "add"
        if name == "bitcast_convert_type" and shape == inputs[0].shape:
            name = "bitcast"
        if name in _MIRRORED:
            name, inputs = _MIRRORED[name], inputs[::-1]
        if name in BASIC and all(value is None for value in params.values()):
            return build.operation(name, inputs, shape, dtype)
        if name == "scatter" and params["update_jaxpr"] is not None:
            return None
        if name in KNOWN | _ONLY_IN_KERNELS and name != "reshape" and name not in BASIC:
            return build.operation(name, inputs, shape, dtype, params, equation.primitive)
        return None

    def _scan(self, params: dict[str, Any], inputs: list[Value]) -> list[Value]:
        build, length, step = self.build, params["length"], params["jaxpr"]
        constants, initial, arrays = jaxprs.split_operands(params, inputs)
        count = len(initial)
        empty = [build.full(0, (length, *row.shape), row.dtype) for row in step.out_avals[count:]]

        def body(counter: Value | None, state: list[Value]) -> list[Value]:
            assert counter is not None
            if params["reverse"]:
                counter = build.apply("sub", build.index(length - 1), counter)
            items = [build.row(array, counter) for array in arrays]
            results = self.call(step, [*constants, *state[:count], *items])
            stacks = [
                build.write(
                    stack, row, [counter, *[build.index(0)] * len(row.shape)], (1, *row.shape)
                )
                for stack, row in zip(state[count:], results[count:], strict=True)
            ]
            return [build.true, *results[:count], *stacks]

        return build.place(build.loop(build.index(length), build.true, [*initial, *empty], body))

    def _while(self, params: dict[str, Any], inputs: list[Value]) -> list[Value]:
        build, test = self.build, params["cond_jaxpr"]
        for_test, for_body, initial = jaxprs.split_operands(params, inputs)
        flags = [
            variable is test.jaxpr.outvars[0] for variable in test.jaxpr.invars[len(for_test) :]
        ]

        def body(_: Value | None, state: list[Value]) -> list[Value]:
            known = [build.true if flag else x for x, flag in zip(state, flags, strict=True)]
            following = self.call(params["body_jaxpr"], [*for_body, *known])
            return [*self.call(test, [*for_test, *following]), *following]

        origin = build.origin
        (starts,) = self.call(test, [*for_test, *initial])
        build.origin = origin
        return build.place(build.loop(None, starts, initial, body))

    def _cond(self, params: dict[str, Any], inputs: list[Value]) -> list[Value]:
        build, (index, *operands) = self.build, inputs
        otherwise, then = params["branches"]
        test = build.apply("ne", index, build.constant(0, index.dtype))
        sides = [lambda: self.call(then, operands), lambda: self.call(otherwise, operands)]
        return build.place(build.branch(test, sides))


def _can_index(scan: Equation) -> bool:
    """Whether the rows of a scan can be read and written as windows."""
    fixed, count = versions.scan_layout(scan.params)
    variables: list[Any] = [*scan.invars[fixed + count :], *scan.outvars[count:]]
    stacked: list[Any] = scan.outvars[count:]
    return (
        scan.params["length"] > 0
        and all(variable.aval.size for variable in variables)
        and all(isinstance(variable.aval.dtype, np.dtype) for variable in stacked)
    )
