"""Settings of the process or the thread, such as NumPy's error modes.

A block may change one and put it back, so no call is refused. The log saves the setting before a
call that may change it, and compares it when the block ends. What the whole of a `function` leaves
changed is set again by each later call.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import sys
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from converter.state import effects, log
from converter.state.places import Contents, Opaque


class Setting(NamedTuple):
    label: str
    module: str
    #: The module's functions that change it, and its context managers for it.
    setters: str
    #: Each takes the module first.
    get: Callable[[Any], Any]
    put: Callable[[Any, Any], object]


@dataclasses.dataclass
class _Decimals:
    """What a context of `decimal` held. Its flags only say what has happened."""

    fields: dict[str, Any]
    context: Any = dataclasses.field(compare=False)

    @staticmethod
    def of(context: Any) -> _Decimals:
        names = "prec rounding Emin Emax capitals clamp".split()
        fields = {name: getattr(context, name) for name in names}
        return _Decimals(fields | {"traps": dict(context.traps)}, context)

    def restored(self, context: Any = None) -> Any:
        context = context or self.context
        for name, value in self.fields.items():
            setattr(context, name, value)
        return context


def _put_filters(home: Any, filters: list[Any]) -> None:
    home.resetwarnings()  # It also tells the modules to forget what they have shown.
    home.filters.extend(filters)


def _put_options(jax: Any, options: dict[str, Any]) -> None:
    for name, value in jax.config.values.items():
        if options.get(name, value) != value:
            jax.config.update(name, options[name])


def _pair(label: str, module: str, getter: str, setters: str, by_keyword: bool = False) -> Setting:
    """One whose first setter takes what its getter gives."""

    def put(home: Any, value: Any) -> object:
        setter = getattr(home, setters.split()[0])
        return setter(**value) if by_keyword else setter(value)

    return Setting(label, module, setters, lambda home: getattr(home, getter)(), put)


_DECIMALS = Setting(
    "the context of `decimal`",
    "decimal",
    "setcontext localcontext",
    lambda decimal: _Decimals.of(decimal.getcontext()),
    lambda decimal, old: decimal.setcontext(old.restored()),
)
_FILTERS = Setting(
    "the filters of `warnings`",
    "warnings",
    "simplefilter filterwarnings resetwarnings catch_warnings",
    lambda warnings: list(warnings.filters),
    _put_filters,
)
#: Libraries change these too, so they are read around any callee that is not converted.
_COMMON = (
    _pair("NumPy's error modes", "numpy", "geterr", "seterr errstate", True),
    _pair(
        "NumPy's print options", "numpy", "get_printoptions", "set_printoptions printoptions", True
    ),
    _DECIMALS,
    _FILTERS,
)
#: A graph does not record these, and reads them again when it is compiled.
_DEFAULTS = (
    _pair("PyTorch's default dtype", "torch", "get_default_dtype", "set_default_dtype"),
    _pair("PyTorch's default device", "torch", "get_default_device", "set_default_device"),
)
_GRADIENTS = _pair(
    "PyTorch's gradient mode",
    "torch",
    "is_grad_enabled",
    "set_grad_enabled no_grad enable_grad inference_mode",
)
_TABLE = (
    *_COMMON,
    _pair("NumPy's error callback", "numpy", "geterrcall", "seterrcall errstate"),
    _pair("SciPy's error modes", "scipy.special", "geterr", "seterr errstate", True),
    _pair("the working directory", "os", "getcwd", "chdir fchdir"),
    _pair("the recursion limit", "sys", "getrecursionlimit", "setrecursionlimit"),
    _pair("the limit on digits", "sys", "get_int_max_str_digits", "set_int_max_str_digits"),
    _pair("the timeout of sockets", "socket", "getdefaulttimeout", "setdefaulttimeout"),
    Setting(
        "the locale",
        "locale",
        "setlocale",
        lambda locale: locale.setlocale(locale.LC_ALL),
        lambda locale, old: locale.setlocale(locale.LC_ALL, old),
    ),
    Setting(
        "the level that `logging` disables",
        "logging",
        "disable",
        lambda logging: logging.root.manager.disable,
        lambda logging, old: logging.disable(old),
    ),
    Setting("JAX's options", "jax", "update", lambda jax: dict(jax.config.values), _put_options),
    *_DEFAULTS,
    _GRADIENTS,
    _pair("PyTorch's number of threads", "torch", "get_num_threads", "set_num_threads"),
    _pair(
        "PyTorch's precision of products",
        "torch",
        "get_float32_matmul_precision",
        "set_float32_matmul_precision",
    ),
    _pair(
        "PyTorch's choice of algorithms",
        "torch",
        "are_deterministic_algorithms_enabled",
        "use_deterministic_algorithms",
    ),
)
_BY_SETTER = {
    name: [setting for setting in _TABLE if name in setting.setters.split()]
    for name in " ".join(setting.setters for setting in _TABLE).split()
}
#: Of the setters, those that may be the head of a `with`.
_MANAGERS = frozenset("""
    errstate printoptions localcontext catch_warnings set_grad_enabled no_grad enable_grad
    inference_mode
""".split())  # fmt: skip
#: The parts of the standard library whose functions are defined under another name.
_PUBLIC = {"posix": "os", "nt": "os", "_py_warnings": "warnings"}
_NOTHING = contextlib.nullcontext()


class Watched(Opaque):
    """A setting, as one journal has seen it."""

    def __init__(self, setting: Setting, home: Any) -> None:
        complaint = (
            f"This changes {setting.label} on some traced paths, or in a staged loop. A program "
            "cannot hold a setting, so the change would be made once, while tracing. Make it "
            "outside the traced test or loop, or put it back with `with` or `finally`."
        )
        get, put = (functools.partial(each, home) for each in (setting.get, setting.put))
        super().__init__(home, complaint, get, put)
        self.setting = setting
        #: What the block's calls have set it to. An import or another thread gives other values.
        self.given: list[Contents] = []

    @property
    def identity(self) -> tuple[int, str]:
        return id(self.target), self.setting.label

    def differs(self, first: Contents, second: Contents) -> list[Any]:
        return [None] if first != second and second in self.given else []

    def write(self, key: Any, value: Any) -> None:
        with _watching([self]):
            self.reset({key: value})


class WholeCall:
    """What a call that is traced only once does to the settings, outside any block."""

    def __init__(self, is_outer: Callable[[object], bool]) -> None:
        self.is_outer = is_outer
        # An unconverted callee may change these. Every import may change the filters.
        common = _loaded([x for x in _COMMON if x is not _FILTERS])
        self._before = {owner.identity: (owner, owner.read()) for owner in common}
        #: Those that it has set. That may have changed nothing only by chance.
        self._assigned: set[Hashable] = set()
        self._filters, self._added = warnings.filters, list[Any]()
        #: What later calls must do.
        self.steps: list[Callable[[], object]] = []
        #: The steps are right only while these have the values that they have at the end.
        self.guarded: list[Watched] = []
        #: One that it changes, and that no step can set in time.
        self.needs_python: Setting | None = None

    def note(self, owner: Watched, before: Contents, is_assigned: bool) -> None:
        if owner.setting in _DEFAULTS and owner.read() != before:
            self.needs_python = owner.setting  # Though it may be put back.
        if owner.setting is not _FILTERS or is_assigned and warnings.filters is self._filters:
            self._before.setdefault(owner.identity, (owner, before))
            self._assigned.update([owner.identity] * is_assigned)

    @contextlib.contextmanager
    def filtering(self, step: Callable[[], object]) -> Iterator[None]:
        """To add a filter is the same step whatever the others are, so it needs no guard."""
        before = list(warnings.filters)
        yield
        if warnings.filters is self._filters:  # Else `catch_warnings` will take it back.
            self.steps.append(step)
            self._added += [x for x in warnings.filters if x not in before]

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """What a step will change is undone at the end, as the call's writes are."""
        outer, _thread.call = _thread.call, self
        try:
            yield
        finally:
            _thread.call = outer
            if self._added:
                _put_filters(warnings, [x for x in warnings.filters if x not in self._added])
            for owner, before in self._before.values():
                # JAX reads its options as it compiles, so they stay as the trace has left them.
                if (now := owner.read()) != before and owner.setting.module != "jax":
                    if owner.setting.module == "torch" and owner.setting is not _GRADIENTS:
                        self.needs_python = owner.setting
                    self.steps.append(_step(owner, before, now))
                    owner.reset(before)
                if now != before or owner.identity in self._assigned:
                    self.guarded.append(owner)


def _step(owner: Watched, before: Contents, now: Contents) -> Callable[[], object]:
    if owner.setting is not _DECIMALS:
        return functools.partial(owner.reset, now)
    decimal, new = owner.target, now[None]  # Each thread has a context of its own.
    if new.context is before[None].context:
        return lambda: new.restored(decimal.getcontext())
    return lambda: decimal.setcontext(new.restored(decimal.Context()))


class _Thread(threading.local):
    call: WholeCall | None = None


_thread = _Thread()


def around_call(
    callee: Any, is_opaque: bool, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> contextlib.AbstractContextManager[object]:
    """With `is_opaque`, the callee may run any Python, and none of that is converted."""
    call = None if log.block() else _thread.call
    if not (call or log.block()):
        return _NOTHING
    name, named = _set_by(callee)
    if call and named == [_FILTERS] and name not in _MANAGERS:
        return call.filtering(functools.partial(callee, *args, **kwargs))
    if named:
        return _watching(_loaded(named), is_assigned=name not in _MANAGERS)
    if call or not is_opaque or effects.described(callee).effect is effects.Effect.PURE:
        return _NOTHING
    is_alone = threading.active_count() == 1  # All threads share the filters.
    return _watching(_loaded([x for x in _COMMON if is_alone or x is not _FILTERS]), False)


def around_write(target: Any) -> contextlib.AbstractContextManager[object]:
    """For a write to an attribute or an item."""
    call = None if log.block() else _thread.call
    if not (call or log.block()) or all(x.__module__ != "decimal" for x in type(target).__mro__):
        return _NOTHING
    decimal = sys.modules["decimal"]
    if isinstance(target, decimal.Context) and target is not decimal.getcontext():
        if call and not call.is_outer(target):
            return _NOTHING
        own = Setting("a `decimal.Context`", "", "", _Decimals.of, lambda _, old: old.restored())
        return _watching([Watched(own, target)])
    return _watching([Watched(_DECIMALS, decimal)])


def _set_by(callee: Any) -> tuple[str, list[Setting]]:
    while type(callee) is functools.partial:
        callee = callee.func
    name = getattr(callee, "__name__", None)
    if type(name) is not str or name not in _BY_SETTER:
        return "", []
    package = str(getattr(callee, "__module__", "")).partition(".")[0]
    package = _PUBLIC.get(package, package.lstrip("_"))
    return name, [x for x in _BY_SETTER[name] if x.module.partition(".")[0] == package]


def _loaded(settings: Sequence[Setting]) -> list[Watched]:
    return [Watched(each, home) for each in settings if (home := sys.modules.get(each.module))]


@contextlib.contextmanager
def _watching(
    owners: list[Watched], is_setter: bool = True, is_assigned: bool = True
) -> Iterator[None]:
    """A setter is noted though it changes nothing, since a `with` may be about to."""
    readings, modules = [owner.read() for owner in owners], len(sys.modules)
    try:
        yield
    finally:
        is_own = len(sys.modules) == modules  # What an import sets is left alone.
        for owner, before in zip(owners, readings, strict=True):
            now = owner.read()
            if is_setter or is_own and now != before:
                _note(owner, before, now)
                if _thread.call and log.block() is None:
                    _thread.call.note(owner, before, is_assigned)


def _note(owner: Watched, before: Contents, now: Contents) -> None:
    for journal in log.journals()[1:]:
        if journal.is_outer(owner.target):
            first = log.Saved(Watched(owner.setting, owner.target), before, is_whole=True)
            seen = journal.saved.setdefault(owner.identity, first).owner
            assert isinstance(seen, Watched)
            seen.given += [now] if now != before else []
