"""What a callee that is not converted does, besides computing its result from its arguments.

A callee is known by the module that defines it and by its own name there, however the caller spells
it. One that is not known may have an effect.
"""

from __future__ import annotations

import datetime
import enum
import functools
import io
import os
import random
import re
import sys
from collections.abc import Container, Mapping, Sequence
from types import BuiltinMethodType, MethodType, MethodWrapperType, ModuleType
from typing import Any, NamedTuple

from converter.python import origins


class Effect(enum.Enum):
    #: One call can stand for any number with the same arguments.
    PURE = enum.auto()
    #: It reads outside state and changes none, so a guard can ask it again.
    READS = enum.auto()
    #: It reads the file that its first path names.
    READS_FILE = enum.auto()
    #: It reads the clock, entropy or the network, and gives a new value each time.
    VARIES = enum.auto()
    #: It makes a random generator, which reads entropy unless it is given a seed.
    SEEDS = enum.auto()
    #: It uses a file, a process or a socket that is open already.
    USES_OPEN = enum.auto()
    UNKNOWN = enum.auto()


_METHODS = (MethodType, BuiltinMethodType, MethodWrapperType)
_PURE_PACKAGES = """
    _bisect _collections _functools _heapq _operator builtins cmath collections copy dataclasses
    enum equinox fractions functools itertools jax jaxlib math numba numpy operator optax scipy
    tensorflow torch types typing
"""
_CLOCKS = "time monotonic perf_counter process_time thread_time clock_gettime"
#: Packages, the names of their functions or `*` for all, and the effect. A name comes before `*`.
_TABLE = (
    (_PURE_PACKAGES, "*", Effect.PURE),
    ("builtins", "id hash __build_class__", Effect.UNKNOWN),
    ("numpy scipy", "save savetxt savez savez_compressed tofile", Effect.UNKNOWN),
    (
        "os posix nt posixpath ntpath genericpath pathlib",
        "getenv expandvars expanduser getcwd getpid listdir exists lexists isfile isdir is_file "
        "is_dir getsize getmtime getctime stat lstat access islink is_symlink readlink realpath "
        "resolve abspath absolute cwd home samefile scandir walk iterdir glob rglob",
        Effect.READS,
    ),
    ("glob shutil", "glob iglob which", Effect.READS),
    ("converter", "logs_at warning_action", Effect.READS),
    ("_csv", "writerow writerows", Effect.USES_OPEN),
    ("os posix nt", "write writev pwrite", Effect.USES_OPEN),
    ("_io io tempfile gzip bz2 lzma codecs", "write writelines truncate", Effect.USES_OPEN),
    ("_socket socket ssl", "send sendall sendfile accept", Effect.USES_OPEN),
    ("_socket socket ssl", "recv recv_into recvfrom recvmsg", Effect.USES_OPEN),
    ("subprocess", "communicate", Effect.USES_OPEN),
    ("datetime", "today", Effect.READS),
    ("*", "__subclasses__", Effect.READS),
    ("*", "open read read_text read_bytes load loadtxt genfromtxt fromfile", Effect.READS_FILE),
    ("numpy scipy", "loadmat memmap", Effect.READS_FILE),
    ("time", f"{_CLOCKS} {_CLOCKS.replace(' ', '_ns ')}_ns", Effect.VARIES),
    ("time", "localtime gmtime ctime asctime strftime", Effect.VARIES),
    ("datetime", "now utcnow", Effect.VARIES),
    ("uuid", "uuid1 uuid4 uuid7", Effect.VARIES),
    ("os posix nt", "urandom", Effect.VARIES),
    ("secrets", "*", Effect.VARIES),
    ("socket _socket ssl _ssl", "recv recv_into recvfrom makefile getaddrinfo", Effect.VARIES),
    ("urllib http", "urlopen urlretrieve getresponse", Effect.VARIES),
    ("builtins", "input", Effect.VARIES),
    ("random", "Random", Effect.SEEDS),
    ("numpy", "default_rng RandomState SeedSequence MT19937 PCG64 PCG64DXSM", Effect.SEEDS),
    ("numpy", "Philox SFC64", Effect.SEEDS),
)
_EFFECTS = {
    (package, name): effect
    for packages, names, effect in _TABLE
    for package in packages.split()
    for name in names.split()
}
#: Code that has none of these names is taken to read nothing outside Python's heap.
OUTSIDE_NAMES = frozenset(
    {name for (_, name), effect in _EFFECTS.items() if effect not in (Effect.PURE, Effect.UNKNOWN)}
    | {"secrets", "SystemRandom", "seed"}
) - {"*"}
#: The parts of pure packages that keep state: in generators and files, or in layers and variables.
_STATEFUL_IN_NUMPY = frozenset({"random", "stats", "io"})
_STATEFUL_IN_FRAMEWORKS = frozenset({"keras", "layers", "modules", "optim", "variables"})
#: The parts of the standard library that open files, start processes or make sockets.
_REACH_OUTSIDE = frozenset("""
    _io _socket asyncio bz2 codecs concurrent dbm ftplib gzip http io lzma multiprocessing nt os
    pathlib posix shelve shutil smtplib socket ssl subprocess tarfile tempfile urllib wave xml
    zipfile
""".split())  # fmt: skip
#: Besides the pure packages, these keep what they are given, or pass it on.
_ONLY_KEEP = frozenset("""
    _abc _contextvars _queue _thread _weakref abc asyncio concurrent contextlib contextvars inspect
    queue threading weakref
""".split())  # fmt: skip
_OF_QUEUES = "put put_nowait get get_nowait send send_bytes recv recv_bytes"
_OF_ITEMS = "__setitem__ __delitem__"
#: By the module of a class: its methods that change state which no walk can see.
_UNSEEN_CHANGES = {
    module: frozenset(names.split())
    for modules, names in (
        ("_queue multiprocessing.queues multiprocessing.connection", _OF_QUEUES),
        ("_ctypes multiprocessing.sharedctypes", "__setattr__ __setitem__"),
        ("numpy._core.multiarray", "__setattr__ __setitem__"),  # An array's `flags`.
        ("sqlite3", "execute executemany executescript commit rollback"),
        ("mmap", "write write_byte read read_byte readline seek move resize __setitem__"),
        ("zlib _bz2 _lzma", "compress decompress flush"),
        ("xml.etree.ElementTree", f"append extend insert remove clear set __setattr__ {_OF_ITEMS}"),
        ("_io", "read read1 readall readline readlines readinto readinto1 seek __next__"),
        ("_csv csv", "__next__"),
        ("os", f"setdefault update pop popitem clear __ior__ {_OF_ITEMS}"),
    )
    for module in modules.split()
}
#: The same for methods that close it. To repeat one changes nothing.
_CLOSING = {
    **dict.fromkeys(["_io", "mmap", "socket"], ("close", "__exit__")),
    "sqlite3": ("close",),
}


class Maker(NamedTuple):
    """A function whose result is new, though something holds it and so no count shows that."""

    module: str
    name: str
    #: The method of its first argument that it amounts to.
    method: str = ""
    #: The row applies only if this is its first argument.
    first: str | None = None


_MAKERS = (
    Maker("sqlite3", "connect", first=":memory:"),
    Maker("xml.etree.ElementTree", "SubElement", method="append"),
)
_SQL_ASIDES = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/""", re.DOTALL)
_QUERY = re.compile(
    r"\s*((select|values|explain)\b|with\b(?!.*\b(into|update|delete)\b)"
    r"|pragma\s+[\w.]+(_x?info|_list|_version[\s;]*$))",
    re.IGNORECASE | re.DOTALL,
)
_WRITING_MODE = re.compile(r"[rbt]*[wax+][rbt+]*(:\w+)?")
#: With this many arguments, these are given the time and do not read it.
_GIVEN_THE_TIME = {"localtime": 1, "gmtime": 1, "ctime": 1, "asctime": 1, "strftime": 2}


class Callee(NamedTuple):
    name: str
    #: The object that it is a method of, if any.
    receiver: Any
    effect: Effect


def described(callee: Any) -> Callee:
    while type(callee) is functools.partial:
        callee = callee.func
    receiver = callee.__self__ if issubclass(type(callee), _METHODS) else None
    receiver = None if isinstance(receiver, ModuleType) else receiver
    home = (
        callee if receiver is None else receiver if isinstance(receiver, type) else type(receiver)
    )
    module = getattr(home, "__module__", None) or type(home).__module__
    package, *parts = str(module).split(".")
    if (library := origins.library_of_callee(callee)) in origins.TRACING_FRAMEWORKS:
        package = str(library)  # A wrapper such as `jit` has the module of what it wraps.
    name = getattr(callee, "__name__", None)
    name = name if isinstance(name, str) else type(callee).__name__
    if isinstance(receiver, random.SystemRandom) or (
        receiver is datetime.datetime and name == "today"
    ):
        return Callee(name, receiver, Effect.VARIES)
    if effect := _EFFECTS.get((package, name)) or _EFFECTS.get(("*", name)):
        return Callee(name, receiver, effect)
    stateful = _STATEFUL_IN_NUMPY if package in ("numpy", "scipy") else _STATEFUL_IN_FRAMEWORKS
    effect = _EFFECTS.get((package, "*")) if stateful.isdisjoint(parts) else None
    return Callee(name, receiver, effect or Effect.UNKNOWN)


def may_run_on_host(callee: Any) -> bool:
    """Whether it is one of NumPy's or SciPy's numerical routines. A trial shows if it draws."""
    is_numerical = origins.library_of_callee(callee) in ("numpy", "scipy")
    is_statistic = str(getattr(callee, "__module__", "")).startswith("scipy.stats")
    return is_numerical and (is_statistic or described(callee).effect is Effect.PURE)


def takes_any_number(callee: Any) -> bool:
    """Whether a library's callee keeps a traced number, stages it or fails. Others may show it."""
    name, receiver, effect = described(callee)
    module = getattr(callee, "__module__", None) or type(receiver).__module__
    if isinstance(receiver, random.Random):
        return name in ("choice", "choices", "sample", "shuffle")
    return effect is Effect.PURE or module.partition(".")[0] in _ONLY_KEEP


def is_new_each_time(callee: Callee, arguments: Sequence[object]) -> bool:
    """Whether this call reads the clock or entropy."""
    count = sum(argument is not None for argument in arguments)
    if callee.effect is Effect.VARIES:
        return count != _GIVEN_THE_TIME.get(callee.name)
    return callee.effect is Effect.SEEDS and not count


def uses_open_file(callee: Callee, arguments: Sequence[object]) -> bool:
    """Whether this call writes to a file that is open already, or uses such a process or socket."""
    if callee.effect is Effect.USES_OPEN:
        return not isinstance(callee.receiver, io.StringIO | io.BytesIO)
    files: list[Any] = [value for value in arguments if issubclass(type(value), io.IOBase)]
    return callee.effect is Effect.UNKNOWN and any(
        not (isinstance(file, io.StringIO | io.BytesIO) or file.closed) and file.writable()
        for file in files
    )


def changes_unseen(receiver: object, method: str, arguments: Sequence[object] = ()) -> bool:
    """Whether this changes what `receiver` keeps in C or in the operating system."""
    if issubclass(type(receiver), io.StringIO | io.BytesIO):  # The log compares these.
        return False
    first = arguments[0] if arguments else None
    if method == "execute" and type(first) is str and _QUERY.match(_SQL_ASIDES.sub(" ", first)):
        return False
    if method == "setdefault" and receiver is os.environ and type(first) is str:
        return first not in os.environ
    return _is_listed(_UNSEEN_CHANGES, receiver, method)


def closes(receiver: object, method: str) -> bool:
    """Whether this closes a file, a socket or a database."""
    return _is_listed(_CLOSING, receiver, method)


def _is_listed(table: Mapping[str, Container[str]], receiver: object, method: str) -> bool:
    return any(method in table.get(str(kind.__module__), ()) for kind in type(receiver).__mro__)


def maker_of(callee: Any, arguments: Sequence[object]) -> Maker | None:
    for maker in _MAKERS if arguments else ():
        if callee is getattr(sys.modules.get(maker.module), maker.name, None):
            first = arguments[0] if type(arguments[0]) is str else None
            return maker if maker.first in (None, first) else None
    return None


def is_of_database(value: object, *classes: str) -> bool:
    """Whether it is an instance of one of these classes of `sqlite3`."""
    return any(x.__module__ == "sqlite3" and x.__name__ in classes for x in type(value).__mro__)


def whole_of(handle: Any) -> Any:
    """What a change through it reaches: a cursor's connection, or the C object around a field."""
    if is_of_database(handle, "Cursor"):
        return handle.connection
    ctypes = sys.modules.get("ctypes")
    compound = (ctypes.Structure, ctypes.Union, ctypes.Array) if ctypes else ()
    while issubclass(type(handle), compound) and issubclass(type(handle._b_base_), compound):
        handle = handle._b_base_
    return handle


def may_reach_outside(callee: Any, arguments: Sequence[object]) -> bool:
    """Whether this call may change a file, or start to use a process or a socket."""
    name, receiver, effect = described(callee)
    library = origins.library_of_callee(callee)
    if library not in origins.PLAIN_LIBRARIES:
        return effect is not Effect.PURE
    if name in ("open", "memmap"):
        modes = (value for value in arguments if type(value) is str)
        return callee is os.open or any(map(_WRITING_MODE.fullmatch, modes))
    if library != origins.STANDARD_LIBRARY:
        return name.startswith(("save", "tofile", "dump"))
    module = getattr(callee, "__module__", None) or type(receiver).__module__
    return effect is Effect.UNKNOWN and module.partition(".")[0] in _REACH_OUTSIDE
