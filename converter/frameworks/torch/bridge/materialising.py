"""Python values for dynamo's variables, including what the compiled code has itself made."""

from __future__ import annotations

import collections
import functools
import types
from collections.abc import Callable, Mapping
from typing import Any

from converter.errors import StagingError
from converter.frameworks.layers import attributes_of
from converter.frameworks.torch.bridge import dynamo
from converter.frameworks.torch.bridge.dynamo import Source, Variable, variables
from converter.frameworks.torch.bridge.holders import Holder
from converter.guards.paths import Path, Via
from converter.guards.walk import Walk
from converter.state import places
from converter.state.markers import UNBOUND


class Materialiser:
    def __init__(self, frame: dynamo.Frame, walk: Callable[[], Walk]) -> None:
        self._frame, self._walk = frame, walk
        self._made: dict[Variable, Any] = {}
        self.holders: list[Holder] = []
        #: By `id`: the object, and its source or else its variable.
        self.known: dict[int, tuple[Any, Source | Variable]] = {}
        #: By `id`: a tensor or symbolic number, and its variable in the graph.
        self.inputs: dict[int, tuple[Any, Variable]] = {}
        self.models: dict[int, Any] = {}

    def add_input(self, value: Any, variable: Variable) -> Any:
        self.inputs[id(value)] = value, variable
        self.models[id(value)] = dynamo.example_of(variable)
        return value

    def hold(self, owner: places.Owner) -> Holder:
        self.holders.append(Holder(owner))
        return self.holders[-1]

    def put(self, holder: Holder, writes: Mapping[Any, Variable]) -> set[Any]:
        for key, variable in writes.items():
            is_deleted = variable is None or type(variable) is variables.DeletedVariable
            holder.owner.write(key, UNBOUND if is_deleted else self.value_of(variable))
        return set(writes)

    def _follow(self, value: object, source: Source) -> None:
        self._walk().graph.add(None, value, Path(Via.GIVEN, source), source.name)

    def value_of(self, variable: Variable) -> Any:
        variable = variable.unwrap()
        if not variable.is_realized() and variable.peek_type() not in (int, float):
            self._follow(variable.peek_value(), variable.source)
            return variable.peek_value()
        variable = variable.realize()
        if variable not in self._made:
            value = self._made[variable] = self._make(variable)
            # Dynamo's own guard on a number among the arguments misses the sign of a zero.
            if has_zero(value) and variable.source is not None:
                self._follow(value, variable.source)
        return self._made[variable]

    def elements_of(self, variable: Variable) -> list[Any]:
        return [self.value_of(getattr(item, "vt", item)) for item in _contents(variable).items]

    def items_of(self, variable: Variable) -> dict[Any, Any]:
        items = _contents(variable).items.items()
        return {self.value_of(key.vt): self.value_of(value) for key, value in items}

    def contents_of(self, container: Any) -> places.Contents:
        kind = container.python_type()
        if issubclass(kind, dict):
            return self.items_of(container)
        elements = self.elements_of(container)
        return dict.fromkeys(elements, True) if issubclass(kind, set) else dict(enumerate(elements))

    def function(self, code: types.CodeType, namespace: dict[str, Any], cells: Any) -> Any:
        closure = tuple(map(self._cell, cells, code.co_freevars))
        return types.FunctionType(code, namespace, None, None, closure)

    def _cell(self, variable: Variable, name: str) -> types.CellType:
        if variable not in self._made:
            cell = self._made[variable] = self._frame.object_of(variable) or types.CellType()
            walk = self._walk()
            walk.code.follow_cell(walk.graph.root, cell, Path(Via.GIVEN, variable), name)
        made: types.CellType = self._made[variable]
        return made

    def _make(self, variable: Variable) -> Any:
        if type(variable) is variables.SymNodeVariable:
            return self.add_input(variable.sym_num, variable)
        if isinstance(variable, variables.NumpyNdarrayVariable) and variable.source is None:
            raise _cannot_pass("NumPy array")
        if isinstance(variable, variables.TensorVariable):
            if dynamo.is_graph_input(variable):  # It may also be reached as an attribute.
                return self.add_input(self._frame.resolve(variable.source), variable)
            return self.add_input(dynamo.example_of(variable), variable)
        if isinstance(variable, variables.ConstantVariable):
            return variable.value
        if isinstance(variable, variables.UserMethodVariable):
            self._follow(variable.fn, self._frame.pinned(variable.fn))
            return types.MethodType(variable.fn, self.value_of(variable.obj))
        if variable.source is not None and not dynamo.is_new(variable):
            value = self._frame.resolve(variable.source)
            self._follow(value, variable.source)
            return value
        value = self._build(variable)
        if (
            isinstance(value, (type, types.ModuleType))
            or type(variable) is variables.UserFunctionVariable
        ):
            self._follow(value, self._frame.pinned(value))
        else:
            self.known[id(value)] = value, variable
        return value

    def _build(self, variable: Variable) -> Any:
        if isinstance(variable, variables.NestedUserFunctionVariable):
            cells = variable.closure.items if variable.closure else ()
            function = self.function(variable.get_code(), variable.f_globals, cells)
            function.__defaults__ = variable.defaults and self.value_of(variable.defaults)
            function.__kwdefaults__ = variable.kwdefaults and self.value_of(variable.kwdefaults)
            return function
        if isinstance(variable, variables.FunctoolsPartialVariable):
            keywords = {name: self.value_of(value) for name, value in variable.keywords.items()}
            args = map(self.value_of, variable.args)
            return functools.partial(self.value_of(variable.func), *args, **keywords)
        kind = variable.python_type()
        if kind is slice:
            return slice(*self.elements_of(variable))
        if issubclass(kind, tuple):
            return getattr(kind, "_make", kind)(self.elements_of(variable))
        is_object = isinstance(variable, variables.UserDefinedObjectVariable)
        if is_object and dynamo.is_new(variable) or kind in (list, set, dict):
            return self._build_mutable(variable, kind)
        if variable.is_python_constant():
            return variable.as_python_constant()
        raise _cannot_pass(kind.__name__)

    def _build_mutable(self, variable: Variable, kind: type) -> Any:
        bases = (collections.OrderedDict, collections.defaultdict, dict, list, set, object)
        base: Any = next(base for base in bases if issubclass(kind, base))
        if base is collections.defaultdict:
            raise _cannot_pass(kind.__name__)
        value = self._made[variable] = base.__new__(kind)
        if owner := places.container_owner(value):
            self.hold(owner)
            owner.reset(self.contents_of(variable))
        if kind is not base:
            self._walk().code.follow_class(kind)
            holder = self.hold(attributes_of(value))
            self.put(holder, self._frame.pending_attributes(variable))
        return value


def has_zero(value: Any) -> bool:
    kind = type(value)
    return kind is float and not value or kind is complex and not (value.real and value.imag)


def _contents(variable: Variable) -> Any:
    return dynamo.builtin_part(variable) or variable


def _cannot_pass(what: str) -> StagingError:
    return StagingError(
        f"A {what} that was made in compiled code cannot be passed to a converted function. "
        "Make it outside, or convert the function that makes it."
    )
