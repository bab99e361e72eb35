"""`with`, in the staging form."""

from __future__ import annotations

from typing import Any

from converter.runtime.core.context import Runtime
from converter.runtime.library import special_methods
from converter.runtime.values import kinds
from converter.runtime.values.one_of import OneOf


def converted(runtime: Runtime, manager: Any) -> Any:
    """`manager`, or a stand-in whose methods are converted if they are the user's."""
    manager = kinds.current(manager)
    if type(manager) is OneOf:
        manager.refuse("entering it by `with`")
    kind = type(manager)
    is_users = any(special_methods.is_users(runtime, kind, name) for name in _METHODS)
    is_complete = all(hasattr(kind, name) for name in _METHODS)
    return _Converted(runtime, manager) if is_users and is_complete else manager


_METHODS = ("__enter__", "__exit__")


class _Converted:
    def __init__(self, runtime: Runtime, manager: Any) -> None:
        self._runtime, self._manager = runtime, manager

    def _call(self, name: str, *args: Any) -> Any:
        method = special_methods.bound(self._runtime, self._manager, name)
        assert method is not None
        return method(*args)

    def __enter__(self) -> Any:
        return self._call("__enter__")

    def __exit__(self, *failure: Any) -> Any:
        return self._call("__exit__", *failure)

    async def __aenter__(self) -> Any:
        return await self._manager.__aenter__()

    async def __aexit__(self, *failure: Any) -> Any:
        return await self._manager.__aexit__(*failure)
