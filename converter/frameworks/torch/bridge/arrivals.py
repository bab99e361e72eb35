"""Python values for dynamo's variables, including what the compiled code has itself made."""

from __future__ import annotations

import collections
import functools
import types
from typing import Any, Protocol

from converter.errors import StagingError
from converter.frameworks.torch.bridge import dynamo, holders
from converter.frameworks.torch.bridge.dynamo import variables
from converter.state import places


class Walk(Protocol):
    """What must hear of each value that arrives."""

    frame: dynamo.Frame

    def add(self, value: Any, source: Any) -> None: ...
    def add_input(self, value: Any, variable: Any) -> Any: ...
    def add_cell(self, cell: types.CellType, variable: Any) -> None: ...
    def add_class(self, kind: type) -> None: ...
    def remember(self, value: Any, place: Any) -> None: ...
    def hold(self, owner: places.Owner) -> holders.Holder: ...
    def put(self, holder: holders.Holder, key: Any, variable: Any) -> None: ...


class Arrivals:
    def __init__(self, reach: Walk) -> None:
        self._reach = reach
        self._frame = reach.frame
        self._made: dict[Any, Any] = {}

    def value_of(self, variable: Any) -> Any:
        variable = variable.unwrap()
        if not variable.is_realized() and variable.peek_type() not in (int, float):
            self._reach.add(variable.peek_value(), variable.source)
            return variable.peek_value()
        variable = variable.realize()
        if variable not in self._made:
            self._made[variable] = self._make(variable)
        return self._made[variable]

    def elements_of(self, variable: Any) -> list[Any]:
        return [self.value_of(getattr(item, "vt", item)) for item in _contents(variable).items]

    def items_of(self, variable: Any) -> dict[Any, Any]:
        items = _contents(variable).items.items()
        return {self.value_of(key.vt): self.value_of(value) for key, value in items}

    def contents_of(self, container: Any) -> places.Contents:
        kind = container.python_type()
        if issubclass(kind, dict):
            return self.items_of(container)
        elements = self.elements_of(container)
        return dict.fromkeys(elements, True) if issubclass(kind, set) else dict(enumerate(elements))

    def function(self, code: types.CodeType, namespace: dict[str, Any], cells: Any) -> Any:
        closure = tuple(self._cell(cell) for cell in cells)
        return types.FunctionType(code, namespace, None, None, closure)

    def _cell(self, variable: Any) -> types.CellType:
        if variable not in self._made:
            cell = self._made[variable] = self._frame.object_of(variable) or types.CellType()
            self._reach.add_cell(cell, variable)
        made: types.CellType = self._made[variable]
        return made

    def _make(self, variable: Any) -> Any:
        if type(variable) is variables.SymNodeVariable:
            return self._reach.add_input(variable.sym_num, variable)
        if isinstance(variable, variables.NumpyNdarrayVariable) and variable.source is None:
            raise _cannot_pass("NumPy array")
        if isinstance(variable, variables.TensorVariable):
            if dynamo.is_graph_input(variable):  # It may also be reached as an attribute.
                return self._reach.add_input(self._frame.resolve(variable.source), variable)
            return self._reach.add_input(dynamo.example_of(variable), variable)
        if isinstance(variable, variables.ConstantVariable):
            return variable.value
        if isinstance(variable, variables.UserMethodVariable):
            self._reach.add(variable.fn, self._frame.pinned(variable.fn))
            return types.MethodType(variable.fn, self.value_of(variable.obj))
        if variable.source is not None and not dynamo.is_new(variable):
            value = self._frame.resolve(variable.source)
            self._reach.add(value, variable.source)
            return value
        value = self._build(variable)
        if (
            isinstance(value, (type, types.ModuleType))
            or type(variable) is variables.UserFunctionVariable
        ):
            self._reach.add(value, self._frame.pinned(value))
        else:
            self._reach.remember(value, variable)
        return value

    def _build(self, variable: Any) -> Any:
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

    def _build_mutable(self, variable: Any, kind: type) -> Any:
        bases = (collections.OrderedDict, collections.defaultdict, dict, list, set, object)
        base: Any = next(base for base in bases if issubclass(kind, base))
        if base is collections.defaultdict:
            raise _cannot_pass(kind.__name__)
        value = self._made[variable] = base.__new__(kind)
        if owner := places.container_owner(value):
            self._reach.hold(owner)
            owner.reset(self.contents_of(variable))
        if kind is not base:
            self._reach.add_class(kind)
            holder = self._reach.hold(holders.attributes_of(value))
            for name, attribute in self._frame.pending_attributes(variable).items():
                self._reach.put(holder, name, attribute)
        return value


def _contents(variable: Any) -> Any:
    return dynamo.builtin_part(variable) or variable


def _cannot_pass(what: str) -> StagingError:
    return StagingError(
        f"A {what} that was made in compiled code cannot be passed to a converted function. "
        "Make it outside, or convert the function that makes it."
    )
