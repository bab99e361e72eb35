"""Making text in the staging form, and `print`, which writes it when the compiled program runs."""

from __future__ import annotations

import itertools
import operator
import re
import string
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any, NoReturn

from converter.backends.values import Field
from converter.errors import StagingError
from converter.python import origins
from converter.python.callables import special_method
from converter.runtime.control.branching import splitting
from converter.runtime.core import precedence
from converter.runtime.core.context import Runtime
from converter.runtime.library.calling import handed_numbers, registry, special_methods
from converter.runtime.library.stdlib import output
from converter.runtime.library.syntax import iteration
from converter.runtime.values import kinds, packed, text
from converter.runtime.values.number import numbers, sized
from converter.runtime.values.one_of import OneOf
from converter.runtime.values.text import Text
from converter.state import tree
from converter.state.markers import ATOMS

_CONVERSIONS: dict[str, Callable[[Any], str]] = {"s": str, "r": repr, "a": ascii}
_OLD_FIELD = re.compile(
    r"%(?:\((?P<key>[^)]*)\))?(?P<format>[#0\- +]*(?:\*|\d*)(?:\.(?:\*|\d*))?[hlL]?(?P<code>.?))",
    re.DOTALL,
)


def field(runtime: Runtime, value: Any, spec: Any = "", conversion: str = "") -> Any:
    """`f"{value!conversion:spec}"`: a str, a Text, or one of several."""
    value, spec = kinds.current(value), packed.exported(spec)
    if type(value) is OneOf:
        return splitting.split(value, lambda one: field(runtime, one, spec, conversion))
    if type(value) is Text:
        if spec or conversion not in ("", "s"):
            return text.joined(["'", value, "'"]) if not spec else value.refuse("formatting it")
        return value
    if _is_traced(runtime, value):
        conversion = conversion and f"!{conversion}"
        return _as_text(runtime, value, f"{{{conversion}:{spec}}}")
    shown = _shown(runtime, value, spec, conversion)
    if shown is None:
        whole = _CONVERSIONS[conversion](value) if conversion else format(value, spec)
        handed_numbers.checked(whole, [value])
        return format(whole, spec) if conversion else whole
    return field(runtime, shown, spec) if conversion else shown


def _shown(runtime: Runtime, value: Any, spec: str, conversion: str) -> Any:
    """The text of an object that has methods of the user's, or holds traced values. Else None."""
    kind: Any = type(value)
    if kind in ATOMS:
        return None
    if not conversion and (method := special_methods.converted(runtime, value, "__format__")):
        return method(spec)
    if not conversion and (spec or kind.__format__ is not object.__format__):
        return None
    wants_str = conversion in ("", "s") and kind.__str__ is not object.__str__
    if method := special_methods.converted(runtime, value, "__str__" if wants_str else "__repr__"):
        return method() if conversion != "a" else None
    if isinstance(value, BaseException) and wants_str and len(value.args) == 1:
        return field(runtime, value.args[0], "", "s") if holds_traced(runtime, value.args) else None
    if not wants_str and _flatten(value) and holds_traced(runtime, value):
        return _container_text(runtime, value)
    return None


def _is_traced(runtime: Runtime, value: Any) -> bool:
    backend = runtime.backends.tracer(value)
    return kinds.is_staged(value) or backend is not None and not backend.is_stream(value)


def _as_text(runtime: Runtime, value: Any, template: str) -> Text:
    shown = packed.exported(value)
    backend = runtime.backends.owner(shown)
    if backend is None:
        staged: kinds.Staged = value
        staged.refuse("making text of it")
    return Text(backend, [Field(shown, template, numbers.python_type(value, True) is not None)])


def _flatten(value: object) -> tree.Node | None:
    """For the containers whose `repr` is Python's own, and so is made of their items'."""
    method = special_method(type(value), "__repr__")
    library = type(method) is FunctionType and origins.library_of_function(method)
    is_pythons = library in (False, origins.STANDARD_LIBRARY) and method is not object.__repr__
    return tree.flatten(value, tree.dataclass_fields) if is_pythons else None


def holds_traced(runtime: Runtime, nest: object) -> bool:
    return any(_is_traced(runtime, leaf) for leaf in tree.leaves(nest, _flatten, kinds.current))


@dataclass(eq=False)
class _Gap:
    """Stands for an item while Python writes its container."""

    item: object
    shown: list[object]

    def __repr__(self) -> str:
        self.shown.append(self.item)
        return "\0"

    def __lt__(self, _: object) -> NoReturn:
        raise StagingError("The order of this text depends on traced values. Show a dict of them.")

    __gt__ = __lt__


def _container_text(runtime: Runtime, container: object) -> Any:
    shown: list[object] = []
    with_gaps = tree.mapped(lambda item: _Gap(item, shown), container, _flatten, kinds.current)
    *literals, last = repr(with_gaps).split("\0")
    items = [field(runtime, item, "", "s" if _is_traced(runtime, item) else "r") for item in shown]
    return joined(runtime, *itertools.chain(*zip(literals, items, strict=True)), last)


def joined(runtime: Runtime, *pieces: Any) -> Any:
    return splitting.over_choices(lambda *known: text.joined(known), list(pieces))


def _converting(conversion: str) -> registry.Overload:
    def overload(runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs:
            return field(runtime, args[0], "", conversion)
        return _CONVERSIONS[conversion](*args, **kwargs)

    return overload


for _conversion, _builtin in _CONVERSIONS.items():
    registry.overload(_builtin)(_converting(_conversion))
registry.overload(format)(lambda runtime, value, spec="", /: field(runtime, value, spec))


@registry.method(str, "format")
def _format(runtime: Runtime, template: str, /, *args: Any, **kwargs: Any) -> Any:
    if not holds_traced(runtime, [args, kwargs]):
        return template.format(*args, **kwargs)
    formatter, pieces, automatic = string.Formatter(), [], iter(range(len(template)))
    for literal, name, spec, conversion in formatter.parse(template):
        pieces.append(literal)
        if name is not None:
            name = name if name[:1] not in ("", ".", "[") else f"{next(automatic)}{name}"
            value, _ = formatter.get_field(name, args, kwargs)
            spec = formatter.vformat(spec or "", args, kwargs)
            pieces.append(field(runtime, value, spec, conversion or ""))
    return joined(runtime, *pieces)


@registry.method(str, "join")
def _join(runtime: Runtime, separator: str, pieces: Any, /) -> Any:
    pieces = [kinds.current(piece) for piece in iteration.elements(runtime, pieces)]
    if not any(map(kinds.is_staged, pieces)):
        return separator.join(pieces)
    return joined(runtime, *[part for piece in pieces for part in (separator, piece)][1:])


@precedence.OPERATORS.add("formatting with %")
def _percent(runtime: Runtime, operation: Any, *operands: Any) -> Any:
    is_format = operation in (operator.mod, operator.imod) and type(operands[0]) is str
    if not (is_format and holds_traced(runtime, operands[1])):
        return NotImplemented
    return percent(runtime, *operands)


def percent(runtime: Runtime, template: str, given: Any) -> Any:
    """`template % given`."""
    if not holds_traced(runtime, given):
        return handed_numbers.checked(template % given, [given])
    values = list(given) if isinstance(given, tuple) else [given]

    def take() -> Any:
        if not values:
            raise TypeError("not enough arguments for format string")
        return kinds.current(values.pop(0))

    pieces, end = list[Any](), 0
    for found in _OLD_FIELD.finditer(template):
        pieces.append(template[end : found.start()])
        end, old_format = found.end(), "%" + found["format"]
        if old_format == "%%":
            pieces.append("%")
            continue
        if not found["code"]:
            raise ValueError("incomplete format")
        while "*" in old_format:
            old_format = _with_width(runtime, old_format, take())
        value = take() if found["key"] is None else kinds.current(given[found["key"]])
        if old_format in ("%s", "%r"):
            pieces.append(field(runtime, value, "", old_format[1]))
        elif _is_traced(runtime, value):
            old_format % 0  # For its errors.
            pieces.append(_as_text(runtime, value, old_format))
        else:
            pieces.append(handed_numbers.checked(old_format % (value,), [value]))
    # Python takes whatever else has a subscript for a mapping, which need not be used.
    if values and (isinstance(given, tuple | Text) or numbers.python_type(given)):
        raise TypeError("not all arguments converted during string formatting")
    return joined(runtime, *pieces, template[end:])


def _with_width(runtime: Runtime, old_format: str, width: Any) -> str:
    """In place of its first `*`."""
    if _is_traced(runtime, width := sized.fixed(width)):
        raise StagingError("The width or precision of this `%` field is traced. Make it static.")
    if not isinstance(width, int):
        raise TypeError("* wants int")
    before, _, after = old_format.partition("*")
    return f"{before}{max(int(width), 0) if before.endswith('.') else int(width) or ''}{after}"


@registry.overload(print)
def _print(
    runtime: Runtime,
    /,
    *values: Any,
    sep: Any = None,
    end: Any = None,
    file: Any = None,
    flush: Any = False,
) -> None:
    pieces = [
        piece
        for value in values
        for piece in (" " if sep is None else sep, field(runtime, value, "", "s"))
    ]
    line = joined(runtime, *pieces[1:], "\n" if end is None else end)
    splitting.over_choices(lambda known: output.write(known, file, bool(flush)), [line])
