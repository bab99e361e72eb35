"""Every private name of dynamo that the bridge needs, behind the few things that it asks.

A *source* is a path from the compiled frame to a value. A *variable* is dynamo's model of one.
"""

from __future__ import annotations

import inspect
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

import torch._dynamo
import torch._functorch.config
from torch._dynamo import source as _sources
from torch._dynamo import variables as _variables
from torch._dynamo.comptime import comptime as comptime
from torch._dynamo.exc import (
    RestartAnalysis,
    TorchRuntimeError,
    UncapturedHigherOrderOpError,
    Unsupported,
    UserError,
)
from torch._dynamo.guards import GuardBuilder, install_guard, make_dupe_guard
from torch._dynamo.types import FrameAction, FrameExecStrategy  # type: ignore[attr-defined]
from torch._dynamo.variables.base import AttributeMutationNew, ValueMutationNew
from torch._dynamo.variables.builder import SourcelessBuilder, wrap_fx_proxy

from converter.errors import StagingError, is_generated

#: Their classes differ from one version of PyTorch to the next.
Source: TypeAlias = Any
Variable: TypeAlias = Any
sources: Any = _sources
variables: Any = _variables
#: Dynamo raises these to start the frame again.
RESTARTS = (RestartAnalysis,)
#: Dynamo cannot trace the code.
FAILURES = (Unsupported, UserError, TorchRuntimeError, UncapturedHigherOrderOpError)


class Refusal(StagingError, Unsupported):
    """A graph break, or with `fullgraph=True` an error."""

    def __init__(self, error: StagingError) -> None:
        Unsupported.__init__(self, str(error), "converted function")
        self.args, self._lines = error.args, error._lines


def guard(source: Source, kind: str) -> None:
    """Compile again when the value's `TYPE_MATCH`, `ID_MATCH`, ... no longer holds."""
    install_guard(source.make_guard(getattr(GuardBuilder, kind)))


def guard_by(source: Source, holds: Callable[[Any], object], what: str) -> None:
    def install(builder: Any, made: Any) -> None:
        text = [f"{what} is the same"]
        builder.get_guard_manager(made).add_lambda_guard(holds, text, made.user_stack)

    install_guard(source.make_guard(install))


def guard_same(first: Any, second: Any) -> None:
    """Two sources lead to one object."""
    if first != second:
        same = make_dupe_guard(first, second)
        if same is None:
            guard(first, "ID_MATCH")
            guard(second, "ID_MATCH")
        else:
            install_guard(first.make_guard(same))


class Frame:
    """The converted function's frame, which dynamo has just begun to interpret."""

    def __init__(self, context: Any) -> None:
        self._tx = frame = context._i_will_not_complain_if_bc_breaks_InstructionTranslator()
        self._frames = [frame]
        while not is_generated(frame.f_code):
            frame = frame.parent
            self._frames.append(frame)
        self._output = self._tx.output
        self._effects = self._output.side_effects
        self.code: types.CodeType = frame.f_code
        self.globals: dict[str, Any] = frame.f_globals
        self._locals = frame.symbolic_locals
        #: The same object for as long as dynamo compiles one frame, restarts included.
        self.compilation: Any = self._tx.speculation_log
        self._speculations: int = self.compilation.index

    def is_current(self) -> bool:
        """False while another compilation runs inside this one."""
        return torch._guards.TracingContext.try_get() is self._output.tracing_context

    def argument(self, name: str) -> Any:
        variable = self._locals[name]
        return self._effects.load_cell(variable) if name in self.code.co_cellvars else variable

    def free_cell(self, name: str) -> Any:
        return self._locals[name]

    def peek(self, name: str) -> Any:
        """The value of a free variable, with no guard on it."""
        return self.resolve(self.cell_contents(self.free_cell(name)).source)

    def restart(self) -> NoReturn:
        """Have dynamo start again, and forget the way that it took from this call on."""
        del self.compilation.entries[self._speculations :]
        raise RestartAnalysis(restart_reason="a converted function takes another route")

    def arguments(self) -> tuple[list[Any], dict[str, Any], Any, Any]:
        """The positional and keyword arguments, then `*args` and `**kwargs` or None."""
        code, names = self.code, iter(self.code.co_varnames)
        args = [self.argument(next(names)) for _ in range(code.co_argcount)]
        keywords = [next(names) for _ in range(code.co_kwonlyargcount)]
        more, more_keywords = (
            self.argument(next(names)).realize() if code.co_flags & flag else None
            for flag in (inspect.CO_VARARGS, inspect.CO_VARKEYWORDS)
        )
        return args, {name: self.argument(name) for name in keywords}, more, more_keywords

    def inline(self, code: types.CodeType) -> Any:
        """Have dynamo interpret other code on this frame's arguments, cells and globals."""
        args, kwargs, more, more_keywords = self.arguments()
        if more is not None:
            args += more.items
        if more_keywords is not None:
            kwargs |= {k.vt.as_python_constant(): v for k, v in more_keywords.items.items()}
        cells = variables.TupleVariable([self.free_cell(name) for name in code.co_freevars])
        name, constant = variables.ConstantVariable(code.co_name), variables.ConstantVariable(code)
        function = variables.NestedUserFunctionVariable(
            name, constant, self.globals, None, None, cells
        )
        return function.call_function(self._tx, args, kwargs)

    def finish(self, result: Any) -> None:
        self._tx.symbolic_locals["result"] = result

    def refusal(self, error: StagingError) -> Refusal:
        """What to raise so that the function runs as plain Python, with all that it calls."""
        refusal = Refusal(error)
        for frame in self._frames:  # The graph may break at the call, but not inside it.
            frame.should_compile_partial_graph = lambda: False
        if self._frames[-1] is self._output.root_tx:
            refusal.frame_exec_strategy = FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP)
        return refusal

    # From values to variables

    def resolve(self, source: Source) -> Any:
        return self._output.resolve_source_value(source)

    def variable(self, value: Any, source: Source = None) -> Any:
        return variables.VariableTracker.build(self._tx, value, source).realize()

    def number(self, value: Any, source: Source) -> Any:
        """A constant at first. Symbolic once the number has been seen to change."""
        with torch._dynamo.config.patch(assume_static_by_default=True):
            return self.variable(value, source)

    def pinned(self, value: Any) -> Any:
        """A source for an object that the compiled code keeps hold of."""
        return sources.GlobalSource(self._output.install_global_by_id("__converter", value))

    def guard_keys(self, mapping: Any) -> None:
        self._output.guard_on_key_order.add(mapping)
        guard(mapping, "DICT_KEYS_MATCH")

    def item_source(self, mapping: Any, position: int, key: Any) -> Any:
        if type(key) not in (str, int):
            key = sources.ConstDictKeySource(mapping, position)
        return sources.DictGetItemSource(mapping, key)

    def member_source(self, kind: type, name: str) -> Any:
        return sources.DictGetItemSource(sources.TypeDictSource(self.pinned(kind)), name)

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """Have dynamo interpret `function` on variables."""
        return SourcelessBuilder.create(self._tx, function).call_function(self._tx, list(args), {})

    def call_method(self, variable: Variable, name: str, *args: Variable) -> None:
        variable.call_method(self._tx, name, list(args), {})

    def add_node(
        self, function: Callable[..., Any], inputs: Sequence[Any], examples: Sequence[Any]
    ) -> list[Any]:
        proxies = tuple(variable.as_proxy() for variable in inputs)
        proxy = self._output.create_proxy("call_function", function, proxies, {})
        results: Any = wrap_fx_proxy(self._tx, proxy, example_value=tuple(examples))
        return list(results.items)

    def keep_saved_tensors(self) -> None:
        """Turn off the donation of buffers to backward, for this graph alone.

        Inductor takes the donated positions to be those of each subgraph's inputs too, and
        overwrites what a loop's backward still needs. The gradient is silently wrong.
        """
        keeping = torch._functorch.config.patch(donated_buffer=False)
        self._output.call_user_compiler = keeping(self._output.call_user_compiler)

    def expect_symbols(self, symbols: Sequence[Any]) -> None:
        """The next node's results bring in these data-dependent symbols."""
        self._output.shape_env.pending_fresh_unbacked_symbols.extend(symbols)

    # Writes that dynamo has seen, and will make when the compiled code has run

    def tracked(self, value: Any) -> Any:
        return self._effects[value] if value in self._effects else None

    def object_of(self, variable: Variable) -> Any:
        """The object that a variable stands for, if it was there before the compiled call."""
        if variable.source is not None:
            kept = self._effects.keepalive
            return next((value for value in kept if self.tracked(value) is variable), None)
        return None

    def is_modified(self, variable: Variable) -> bool:
        return variable is not None and bool(self._effects.is_modified(variable))

    def pending_attributes(self, variable: Variable) -> dict[str, Any]:
        return dict(self._effects.store_attr_mutations.get(variable, {}))

    def cell_variable(self, cell: types.CellType, source: Source, name: str) -> Any:
        if cell in self._effects:
            return self._effects[cell]
        try:
            inside = sources.CellContentsSource(source, "cell_contents", freevar_name=name)
            contents = variables.LazyVariableTracker.create(cell.cell_contents, inside)
        except ValueError:
            contents = variables.DeletedVariable()
        return self._effects.track_cell_existing(source, cell, contents)

    def cell_contents(self, cell: Any) -> Any:
        return self.pending_attributes(cell).get("cell_contents", cell.pre_existing_contents)

    def store_cell(self, cell: Any, value: Any) -> None:
        self._effects.store_cell(cell, value)

    def global_source(self, namespace: dict[str, Any], name: str) -> Any:
        if namespace is self._output.global_scope:
            return sources.GlobalSource(name)
        module = _module_of(namespace)
        if module is None:
            return sources.DictGetItemSource(self.pinned(namespace), name)
        # Dynamo's own source for a module would lead to the first that had this name.
        return sources.AttrSource(self.pinned(module), name)

    def pending_globals(self, namespace: dict[str, Any]) -> dict[str, Any]:
        pending = self.pending_attributes(self.tracked(_module_of(namespace)))
        if namespace is self._output.global_scope:
            for key in self._output.root_tx.symbolic_globals.values():
                pending.update(self.pending_attributes(self.tracked(key)))
        return pending

    def store_global(self, namespace: dict[str, Any], name: str, value: Any) -> None:
        module = _module_of(namespace)
        if namespace is self._output.global_scope:
            key = self._output.root_tx.symbolic_globals.setdefault(name, object())
            holder = self._effects.track_global_existing(sources.GlobalSource(name), key)
            self._effects.store_global(holder, name, value)
        elif module is not None:
            holder = self.variable(module, self.pinned(module))
            self._effects.store_attr(holder, name, value)
        else:
            holder = self.variable(namespace, self.pinned(namespace))
            self.call_method(holder, "__setitem__", self.variable(name), value)

    def store_attribute(self, owner: Any, name: str, value: Any) -> None:
        self._effects.store_attr(owner, name, value)


def _module_of(namespace: dict[str, Any]) -> types.ModuleType | None:
    module = sys.modules.get(namespace.get("__name__", ""))
    return module if getattr(module, "__dict__", None) is namespace else None


def example_of(variable: Variable) -> Any:
    """The fake tensor or symbolic number that a variable of the graph stands for."""
    return variable.as_proxy().node.meta["example_value"]


def is_graph_input(variable: Variable) -> bool:
    return variable.source is not None and variable.as_proxy().node.op == "placeholder"


def is_new(variable: Variable) -> bool:
    """Whether the compiled code made the object."""
    return isinstance(variable.mutation_type, (AttributeMutationNew, ValueMutationNew))


def builtin_part(variable: Variable) -> Any:
    """The list, tuple or dict inside an instance of a subclass of one."""
    return getattr(variable, "_base_vt", None)
