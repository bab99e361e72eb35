"""The options of one conversion, which its callees inherit."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from dataclasses import dataclass, fields
from types import ModuleType
from typing import Any, Literal

from converter.backends.protocol import Backend
from converter.backends.registry import as_instance
from converter.transformers.base import Base
from converter.transformers.forms import pipeline


@dataclass(frozen=True)
class Options:
    recursive: bool = True
    passes: tuple[type[Base], ...] = ()
    strict: bool = False
    checks: bool | Literal["all"] = True
    backends: tuple[Backend | type[Backend], ...] = ()
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    #: The passes that follow the user's. Only `converter.testing` and `converter show` choose.
    built_in: tuple[type[Base], ...] = pipeline.BUILT_IN
    numpy: bool | Literal["32-bit"] = False
    capacity: int | None = None

    @staticmethod
    def checked(
        *,
        recursive: bool = True,
        passes: Iterable[type[Base]] = (),
        strict: bool = False,
        checks: bool | Literal["all"] = True,
        backends: Iterable[Backend | type[Backend]] = (),
        include: Iterable[str | ModuleType] = (),
        exclude: Iterable[str | ModuleType] = (),
        numpy: bool | Literal["32-bit"] = False,
        capacity: int | None = None,
    ) -> Options:
        is_usual = recursive and checks is True and capacity is None
        if is_usual and not (passes or backends or include or exclude or strict or numpy):
            return DEFAULT
        passes, backends = _as_tuple("passes", passes), _as_tuple("backends", backends)
        for kind in passes:
            if not (isinstance(kind, type) and issubclass(kind, Base)):
                raise TypeError(f"`passes` takes subclasses of converter.Base, not {kind!r}.")
        for backend in backends:
            if not (isinstance(backend, type) and issubclass(backend, Backend)):
                as_instance(backend)
        if isinstance(checks, str) and checks != "all":
            raise ValueError(f'`checks` takes True, False or "all", not {checks!r}.')
        if isinstance(numpy, str) and numpy != "32-bit":
            raise ValueError(f'`numpy` takes True, False or "32-bit", not {numpy!r}.')
        if capacity is not None and (capacity := operator.index(capacity)) < 1:
            raise ValueError(f"`capacity` must be 1 or more, not {capacity}.")
        return Options(
            recursive=bool(recursive),
            passes=passes,
            strict=bool(strict),
            checks="all" if checks == "all" else bool(checks),
            backends=backends,
            include=_module_names("include", include),
            exclude=_module_names("exclude", exclude),
            numpy="32-bit" if numpy == "32-bit" else bool(numpy),
            capacity=capacity,
        )

    def as_keywords(self) -> dict[str, Any]:
        """The arguments of `convert` that give these options."""
        names = (field.name for field in fields(self) if field.name != "built_in")
        return {n: getattr(self, n) for n in names if getattr(self, n) != getattr(DEFAULT, n)}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        """Pickles of the first release name this class, and list its built-in passes."""
        built_in = stored["built_in"]
        is_whole = built_in[-1:] == pipeline.BUILT_IN[-1:] and "numpy" not in stored
        vars(self).update(vars(DEFAULT), **stored)
        vars(self)["built_in"] = pipeline.BUILT_IN if is_whole else built_in

    def chooses(self, module: object) -> bool | None:
        """Whether `include` or `exclude` names `module` more closely. None if neither does."""
        name = module if isinstance(module, str) else ""
        while name:
            if name in self.exclude or name in self.include:
                return name not in self.exclude
            name = name.rpartition(".")[0]
        return None


DEFAULT = Options()


def _as_tuple(option: str, values: Any) -> tuple[Any, ...]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(f"`{option}` takes a list: write {option}=[{values!r}].")
    return tuple(values)


def _module_names(option: str, modules: Any) -> tuple[str, ...]:
    names = [m.__name__ if isinstance(m, ModuleType) else m for m in _as_tuple(option, modules)]
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"`{option}` takes modules or their names, not {name!r}.")
    return tuple(names)
