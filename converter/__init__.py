"""Compile plain Python control flow with JAX, PyTorch and TensorFlow."""

import importlib
from typing import TYPE_CHECKING, Any

from converter.python import builtins as _real_builtins  # noqa: F401  # Now, before an export can have begun.

if TYPE_CHECKING:
    from converter import decorators as decorators
    from converter import dispatch as dispatch
    from converter import tracing as tracing
    from converter.api import convert as convert
    from converter.api import is_converted as is_converted
    from converter.api import to_code as to_code
    from converter.backends.protocol import Backend as Backend
    from converter.backends.registry import register_backend as register_backend
    from converter.compiled.function import function as function
    from converter.conversion.exemptions import do_not_convert as do_not_convert
    from converter.errors import StagingError as StagingError
    from converter.explanation import explain as explain
    from converter.pyct.errors import ConversionError as ConversionError
    from converter.pyct.errors import ConversionWarning as ConversionWarning
    from converter.runtime.control.looping.loop_options import set_loop_options as set_loop_options
    from converter.runtime.scopes import current_scope as current_scope
    from converter.runtime.scopes import function_scope as function_scope
    from converter.runtime.values.packed import to_python as to_python
    from converter.transformers.base import Base as Base
    from converter.verification import verify as verify

# Each name is imported when it is first used, so that `import converter` costs next to nothing.
_HOMES = {
    "convert": "api",
    "do_not_convert": "conversion.exemptions",
    "is_converted": "api",
    "to_code": "api",
    "explain": "explanation",
    "function": "compiled.function",
    "verify": "verification",
    "to_python": "runtime.values.packed",
    "Backend": "backends.protocol",
    "register_backend": "backends.registry",
    "StagingError": "errors",
    "ConversionError": "pyct.errors",
    "ConversionWarning": "pyct.errors",
    "set_loop_options": "runtime.control.looping.loop_options",
    "current_scope": "runtime.scopes",
    "function_scope": "runtime.scopes",
    "Base": "transformers.base",
}
_LIBRARIES = ("decorators", "dispatch", "testing", "tracing")

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _LIBRARIES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
