"""Ways in which a function can read a number that changes between its calls.

Each gives a function of no arguments that returns 1, and one that makes it return 5.
"""

import argparse
import array
import builtins
import collections
import configparser
import contextvars
import copy
import ctypes
import dataclasses
import datetime
import decimal
import enum
import functools
import importlib
import inspect
import io
import json
import math
import operator
import os
import pickle
import queue
import string
import sys
import threading
import types
import weakref
from pathlib import Path

import numpy as np
import pytest

from converter import do_not_convert

WAYS = {}


def way(make):
    WAYS[make.__name__] = make
    return make


class Settings:
    pass


def _hidden():
    """An object, and the name of an attribute that no code below spells."""
    settings, name = Settings(), "".join(["ze", "ta"])
    vars(settings)[name] = 1
    return settings, name, lambda: vars(settings).update({name: 5})


def _module(patch, source="zeta = 1", folder="."):
    module = types.ModuleType("settings_of_a_user")
    module.__file__ = os.path.join(folder, "settings_of_a_user.py")
    if folder != ".":
        Path(module.__file__).write_text(source)
    exec(compile(source, module.__file__, "exec"), vars(module))
    patch.setitem(sys.modules, module.__name__, module)
    return module, lambda: vars(module).update(zeta=5)


ZE, TA = "ze", "ta"

BY_NAME = {
    "getattr": lambda owner, name: getattr(owner, name),
    "computed_name": lambda owner, name: getattr(owner, ZE + TA),
    "vars": lambda owner, name: vars(owner)[ZE + TA],
    "vars_get": lambda owner, name: vars(owner).get(ZE + TA),
    "dict": lambda owner, name: owner.__dict__[ZE + TA],
    "all_of_vars": lambda owner, name: dict(vars(owner))[ZE + TA],
    "reduce": lambda owner, name: functools.reduce(getattr, [name], owner),
    "format": lambda owner, name: int(("{0." + name + "}").format(owner)),
    "formatter": lambda owner, name: int(string.Formatter().vformat(f"{{0.{name}}}", [owner], {})),
    "new_attrgetter": lambda owner, name: operator.attrgetter(ZE + TA)(owner),
    "getattr_static": lambda owner, name: inspect.getattr_static(owner, name),
    "unconverted": do_not_convert(lambda owner, name: getattr(owner, name)),
}


def _by_name(read, is_module, patch, folder):
    owner, name, change = _hidden()
    if is_module:
        owner, change = _module(patch)
    return lambda: read(owner, name), change


for _name, _read in BY_NAME.items():
    WAYS[f"object_by_{_name}"] = functools.partial(_by_name, _read, False)
    WAYS[f"module_by_{_name}"] = functools.partial(_by_name, _read, True)

COPIES = {"deepcopy": copy.deepcopy, "pickle": lambda value: pickle.loads(pickle.dumps(value))}


def _copied(duplicate, patch, folder):
    settings, name, change = _hidden()
    return lambda: sum(vars(duplicate(settings)).values()), change


WAYS.update({name: functools.partial(_copied, each) for name, each in COPIES.items()})


@way
def attrgetter(patch, folder):
    settings, name, change = _hidden()
    get = operator.attrgetter(name)
    return lambda: get(settings), change


@way
def partial_of_getattr(patch, folder):
    settings, name, change = _hidden()
    return functools.partial(getattr, settings, name), change


@way
def bound_format(patch, folder):
    settings, name, change = _hidden()
    show = f"{{0.{name}}}".format
    return lambda: int(show(settings)), change


@way
def forwarding_getattr(patch, folder):
    settings, name, change = _hidden()

    class Proxy:
        def __getattr__(self, wanted):
            return getattr(settings, wanted + TA)

    proxy = Proxy()
    return lambda: proxy.ze, change


@way
def special_method(patch, folder):
    settings, name, change = _hidden()

    class Sized:
        def __len__(self):
            return getattr(settings, ZE + TA)

    sized = Sized()
    return lambda: sum(map(len, [sized])), change


@way
def computed_global(patch, folder):
    patch.setitem(globals(), "zeta_0", 1)
    return lambda: globals()[f"zeta_{0}"], lambda: globals().update(zeta_0=5)


@way
def evaluated_global(patch, folder):
    patch.setitem(globals(), "zeta_1", 1)
    return lambda: eval("zeta_1 + 0"), lambda: globals().update(zeta_1=5)


@way
def import_module(patch, folder):
    module, change = _module(patch)
    return lambda: importlib.import_module("settings_of_a_user").zeta, change


@way
def sys_modules(patch, folder):
    module, change = _module(patch)
    return lambda: sys.modules["settings_of_a_user"].zeta, change


@way
def replaced_module(patch, folder):
    _module(patch)
    read = lambda: importlib.import_module("settings_of_a_user").zeta  # noqa: E731
    return read, lambda: _module(patch, "zeta = 5")


@way
def function_of_an_imported_module(patch, folder):
    module, change = _module(patch, "zeta = 1\ndef read():\n    return zeta\n", folder)
    return lambda: importlib.import_module("settings_of_a_user").read(), change


@way
def module_getattr(patch, folder):
    module, change = _module(patch, "zeta = 1\ndef __getattr__(name):\n    return zeta\n", folder)
    return lambda: module.anything, change


@way
def attribute_that_a_module_gains(patch, folder):
    module, change = _module(patch, "")
    return lambda: getattr(module, ZE + TA, 1), change


@way
def attribute_that_a_function_gains(patch, folder):
    def marked():
        pass

    return lambda: getattr(marked, "weight", 1), lambda: vars(marked).update(weight=5)


def _installed(patch, folder, source):
    (packages := folder / "site-packages").mkdir()
    return _module(patch, source, packages)[0]


@way
def installed_dict(patch, folder):
    source = "OPTIONS = {'a': {'b': 1}}\ndef read():\n    return OPTIONS.get('a')['b']\n"
    module = _installed(patch, folder, source)
    return module.read, lambda: module.OPTIONS["a"].update(b=5)


@way
def installed_list(patch, folder):
    module = _installed(patch, folder, "ITEMS = [1]\ndef read():\n    return sum(ITEMS)\n")
    return module.read, lambda: module.ITEMS.append(4)


@way
def installed_object(patch, folder):
    source = "class C:\n    rate = 1\nCONFIG = C()\ndef read():\n    return CONFIG.rate\n"
    module = _installed(patch, folder, source)
    return module.read, lambda: vars(module.CONFIG).update(rate=5)


@way
def installed_array(patch, folder):
    source = "import numpy\nTABLE = numpy.ones(1)\ndef read():\n    return float(TABLE[0])\n"
    module = _installed(patch, folder, source)
    return module.read, lambda: module.TABLE.fill(5)


@way
def installed_long_list(patch, folder):
    source = "ITEMS = [1] + [0] * 999\ndef read():\n    return sum(ITEMS)\n"
    module = _installed(patch, folder, source)
    return module.read, lambda: module.ITEMS.__setitem__(500, 4)


def _in_a_large_package(wrap, patch, folder):
    """Past as many functions as the walk assumes to run."""
    source = "ITEMS = [1]\n" + "".join(f"def a{i}():\n    return a{i + 1}\n" for i in range(150))
    source = source.replace("return a150", "return ITEMS[0]")
    source += "def read():\n    f = a0\n    while callable(f):\n        f = f()\n    return f\n"
    module = _installed(patch, folder, source)
    return wrap(module.read), lambda: module.ITEMS.insert(0, 5)


WAYS["large_package"] = functools.partial(_in_a_large_package, lambda read: read)
WAYS["large_package_unconverted"] = functools.partial(_in_a_large_package, do_not_convert)


def _cleared_cache(calls, patch, folder):
    rates = [1]
    rate = functools.lru_cache(lambda *args, **kwargs: rates[0])
    return lambda: calls(rate), lambda: (rates.insert(0, 5), rate.cache_clear())


CACHED_CALLS = {
    "no_arguments": lambda rate: rate(),
    "keywords": lambda rate: rate(path=Path("a")),
    "unconverted_code": do_not_convert(lambda rate: rate(0)),
    "many_calls": lambda rate: [rate(i) for i in range(20)][-1],
}
for _name, _calls in CACHED_CALLS.items():
    WAYS[f"cleared_cache_with_{_name}"] = functools.partial(_cleared_cache, _calls)


def _changed_result(calls, size, patch, folder):
    table = functools.lru_cache(size)(lambda i: types.SimpleNamespace(rates=[np.ones(1)]))
    return lambda: float(calls(table).rates[0][0]), lambda: table(19).rates[0].fill(5)


_UNCONVERTED_CALL = do_not_convert(lambda table: table(19))
WAYS["result_for_unconverted_code"] = functools.partial(_changed_result, _UNCONVERTED_CALL, None)
WAYS["recent_result_for_unconverted_code"] = functools.partial(
    _changed_result, _UNCONVERTED_CALL, 9
)
WAYS["one_of_many_results"] = functools.partial(
    _changed_result, lambda table: [table(i) for i in range(20)][-1], None
)


@way
def array_of_a_library(patch, folder):
    patch.setattr(math, "table", np.ones(1), raising=False)
    return lambda: float(math.table[0]), lambda: math.table.fill(5)


@way
def long_list_of_a_library(patch, folder):
    patch.setattr(math, "table", [1] + [0] * 999, raising=False)
    return lambda: sum(math.table), lambda: math.table.__setitem__(500, 4)


@way
def weak_container_of_a_library(patch, folder):
    settings, name, change = _hidden()
    patch.setattr(math, "table", weakref.WeakValueDictionary(a=settings), raising=False)
    return lambda: getattr(math.table["a"], name), change


@way
def cached_array(patch, folder):
    table = functools.cache(lambda: np.ones(1))
    return lambda: float(table()[0]), lambda: table().fill(5)


@way
def library_attribute_named_like_a_cache(patch, folder):
    line = np.poly1d([1.0])
    line.memory = [1]
    return lambda: eval("line.memory[0]", {"line": line}), lambda: line.memory.insert(0, 5)


@way
def cached_settings(patch, folder):
    @functools.cache
    def settings():
        return types.SimpleNamespace(rate=1)

    return lambda: settings().rate, lambda: vars(settings()).update(rate=5)


@way
def patched_library_constant(patch, folder):
    patch.setattr(math, "tau", 1)
    return lambda: math.tau, lambda: patch.setattr(math, "tau", 5)


@way
def patched_library_function(patch, folder):
    return lambda: math.gcd(1, 1), lambda: patch.setattr(math, "gcd", lambda *_: 5)


@way
def command_line(patch, folder):
    patch.setattr(sys, "argv", ["1"])
    return lambda: int(sys.argv[-1]), lambda: sys.argv.append("5")


ENVIRONMENT = {
    "item": lambda: int(os.environ["A_RATE"]),
    "get": lambda: int(os.environ.get("A_RATE")),
    "getenv": lambda: int(os.getenv("A_RATE")),
    "getenv_by_keyword": lambda: int(os.getenv(key="NO_RATE") or os.getenv(key="A_RATE")),
    "getenv_with_any_default": lambda: int(os.getenv("A_RATE", [])),
    "bytes": lambda: int(os.environb[b"A_RATE"]),
    "getenvb": lambda: int(os.getenvb(b"A_RATE")),
    "copy": lambda: int(dict(os.environ)["A_RATE"]),
    "expandvars": lambda: int(os.path.expandvars("$A_RATE")),
    "unconverted": do_not_convert(lambda: int(os.environ["A_RATE"])),
}


def _environment(read, patch, folder):
    patch.setenv("A_RATE", "1")
    return read, lambda: patch.setenv("A_RATE", "5")


WAYS.update({f"environ_{k}": functools.partial(_environment, v) for k, v in ENVIRONMENT.items()})


@way
def environ_contains(patch, folder):
    return lambda: 5 if "A_RATE" in os.environ else 1, lambda: patch.setenv("A_RATE", "")


def _with_open(path):
    with open(path) as file:
        return json.load(file)


def _with_keywords(path):
    with open(encoding="utf-8", mode="r", file=path) as file:  # noqa: UP015
        return json.load(file)


FILES = {
    "open_with_keywords": _with_keywords,
    "loadtxt_with_keywords": lambda path: float(np.loadtxt(delimiter=",", fname=path)),
    "open": _with_open,
    "read_text": lambda path: int(path.read_text()),
    "loadtxt": lambda path: float(np.loadtxt(path)),
}


def _file(read, patch, folder):
    (path := folder / "rate.txt").write_text("1")
    return lambda: read(path), lambda: path.write_text("5")


WAYS.update({f"file_by_{name}": functools.partial(_file, read) for name, read in FILES.items()})


@way
def file_exists(patch, folder):
    flag = folder / "flag"
    return lambda: 5 if os.path.exists(flag) else 1, flag.touch


FOLDERS = {
    "stat": lambda folder: (folder / "a").stat().st_size,
    "iterdir": lambda folder: len([*folder.iterdir()]),
    "glob": lambda folder: len([*folder.glob("*")]),
    "scandir": lambda folder: len([*os.scandir(folder)]),
}


def _folder(read, patch, folder):
    (folder / "a").write_text("1")
    return lambda: read(folder), lambda: [(folder / name).write_text("12345") for name in "abcde"]


WAYS.update({f"folder_by_{k}": functools.partial(_folder, read) for k, read in FOLDERS.items()})

ONE_O_CLOCK = datetime.datetime(2020, 1, 1, 1, tzinfo=datetime.UTC)
#: Two values that `==` takes for one, and how to tell them apart.
EQUALS = {
    "time_zone": (
        ONE_O_CLOCK,
        ONE_O_CLOCK.astimezone(datetime.timezone(datetime.timedelta(hours=4))),
        lambda time: time.hour,
    ),
    "fold": (ONE_O_CLOCK, ONE_O_CLOCK.replace(fold=1), lambda time: 1 + 4 * time.fold),
    "maxlen": (collections.deque([0], 1), collections.deque([0], 5), lambda items: items.maxlen),
    "zero": (0.0, -0.0, lambda zero: 3 - math.copysign(2, zero)),
    "complex_zero": (0j, -0j, lambda zero: 3 - math.copysign(2, zero.imag)),
}


def _replaced(first, second, read, patch, folder):
    box = [first]
    return lambda: read(box[0]), lambda: box.__setitem__(0, second)


WAYS.update({f"equal_but_for_{k}": functools.partial(_replaced, *v) for k, v in EQUALS.items()})


def _made_one(make, patch, folder):
    pair = [make(), make()]
    return lambda: 5 if pair[0] is pair[1] else 1, lambda: pair.__setitem__(1, pair[0])


for _name, _make in {"objects": Settings, "lists": list, "dicts": lambda: {"a": 1}}.items():
    WAYS[f"{_name}_made_one"] = functools.partial(_made_one, _make)


@way
def moved_to_end(patch, folder):
    rates = collections.OrderedDict(a=1, b=5)
    return lambda: next(iter(rates.values())), lambda: rates.move_to_end("a")


@way
def mask(patch, folder):
    rates = np.ma.array([5.0, -4.0], mask=[0, 0], fill_value=-4.0)
    return lambda: float(rates.sum()), lambda: rates.__setitem__(1, np.ma.masked)


@way
def attribute_of_an_array(patch, folder):
    table = np.ones(1).view(type("Table", (np.ndarray,), {}))
    table.rate = 1
    return lambda: table.rate, lambda: vars(table).update(rate=5)


@way
def decimal_context(patch, folder):
    patch.setattr(decimal.getcontext(), "prec", 1)
    read = lambda: len(str(decimal.Decimal(1) / 3)) - 2  # noqa: E731
    return read, lambda: patch.setattr(decimal.getcontext(), "prec", 5)


@way
def name_in_builtins(patch, folder):
    patch.setattr(builtins, "ZETA", 1, raising=False)
    return lambda: ZETA, lambda: patch.setattr(builtins, "ZETA", 5)  # noqa: F821


@way
def patched_builtin(patch, folder):
    return lambda: int(oct(1)[-1]), lambda: patch.setattr(builtins, "oct", lambda _: "5")


@way
def member_in_place_of_another(patch, folder):
    kind = type("Kind", (type("Base", (), {"rate": 1}),), {ZE + TA: 0})
    instance = kind()
    return lambda: instance.rate, lambda: (delattr(kind, ZE + TA), setattr(kind, "rate", 5))


@way
def attribute_in_place_of_another(patch, folder):
    instance = type("Kind", (), {"rate": 1})()
    setattr(instance, ZE + TA, 0)
    return lambda: instance.rate, lambda: setattr(instance, "__dict__", {"rate": 5})


@way
def bases(patch, folder):
    first, second = (type("Base", (), {"rate": rate}) for rate in (1, 5))
    instance = type("Kind", (first,), {})()
    return lambda: instance.rate, lambda: setattr(type(instance), "__bases__", (second,))


@way
def subclasses(patch, folder):
    base, kept = type("Base", (), {}), []
    return lambda: 1 + 4 * len(base.__subclasses__()), lambda: kept.append(type("A", (base,), {}))


@way
def config_parser(patch, folder):
    config = configparser.ConfigParser()
    config["a"] = {"rate": "1"}
    return lambda: config["a"].getint("rate"), lambda: config.set("a", "rate", "5")


@way
def single_dispatch(patch, folder):
    rate = functools.singledispatch(lambda value: 1)
    return lambda: rate(0), lambda: rate.register(int, lambda value: 5)


@way
def optax_schedule(patch, folder):
    optax = pytest.importorskip("optax")
    settings, name, change = _hidden()
    schedule = optax.join_schedules([lambda step: getattr(settings, ZE + TA)], [])
    return lambda: schedule(0), change


@way
def custom_vjp_rule(patch, folder):
    jax, slope = pytest.importorskip("jax"), [1.0]
    identity = jax.custom_vjp(lambda x: x)
    identity.defvjp(lambda x: (x, None), lambda _, g: (g * slope[0],))
    return lambda: jax.grad(identity)(0.0), lambda: slope.insert(0, 5.0)


@way
def custom_jvp_rule(patch, folder):
    jax, slope = pytest.importorskip("jax"), {"a": 1.0}
    identity = jax.custom_jvp(lambda x: x)
    identity.defjvps(lambda t, *_: t * slope["a"])
    return lambda: jax.grad(identity)(0.0), lambda: slope.update(a=5.0)


@way
def vectorized(patch, folder):
    rate = [1]
    scaled = np.vectorize(lambda value: value * rate[0])
    return lambda: scaled(1), lambda: rate.insert(0, 5)


@way
def polynomial(patch, folder):
    line = np.poly1d([1.0])
    return lambda: line(0), lambda: line.coeffs.fill(5)


@way
def sparse_matrix(patch, folder):
    matrix = pytest.importorskip("scipy.sparse").csr_array([[1.0]])
    return lambda: matrix.toarray()[0, 0], lambda: matrix.data.fill(5)


@way
def event(patch, folder):
    stop = threading.Event()
    return lambda: 5 if stop.is_set() else 1, stop.set


@way
def queue_size(patch, folder):
    waiting = queue.Queue()
    return lambda: 1 + 4 * waiting.qsize(), lambda: waiting.put(0)


@way
def typed_array(patch, folder):
    values = array.array("i", [1])
    return lambda: values[0], lambda: values.insert(0, 5)


@way
def c_number(patch, folder):
    number = ctypes.c_int(1)
    return lambda: number.value, lambda: ctypes.memset(ctypes.byref(number), 5, 1)


@way
def text_buffer(patch, folder):
    text = io.StringIO("1")
    return lambda: int(text.getvalue()), lambda: text.write("5")


@way
def record_of_an_array(patch, folder):
    table = np.ones(1, [("rate", "i4")])
    row = table[0]
    return lambda: row["rate"], lambda: table.fill(5)


@way
def metaclass(patch, folder):
    meta = type("Meta", (type,), {"rate": 1})
    kind = meta("Kind", (), {})
    return lambda: kind.rate, lambda: type.__setattr__(meta, "rate", 5)


@way
def special_class_attribute(patch, folder):
    kind = type("Kind", (), {"__rate__": 1})
    return lambda: kind.__rate__, lambda: type.__setattr__(kind, "__rate__", 5)


@way
def enum_member(patch, folder):
    member = enum.Enum("Mode", "FAST").FAST
    member.rate = 1
    return lambda: member.rate, lambda: vars(member).update(rate=5)


@way
def class_pattern(patch, folder):
    box = dataclasses.make_dataclass("Box", ["rate"])(1)
    kind = type(box)

    def read():
        match box:
            case kind(rate):
                return rate

    return read, lambda: vars(box).update(rate=5)


@way
def chain_map(patch, folder):
    layers = collections.ChainMap({}, {"rate": 1})
    return lambda: layers["rate"], lambda: layers.update(rate=5)


@way
def parsed_arguments(patch, folder):
    options = argparse.Namespace(rate=1)
    return lambda: options.rate, lambda: vars(options).update(rate=5)


@way
def context_variable(patch, folder):
    rate = contextvars.ContextVar("rate", default=1)
    return rate.get, lambda: rate.set(5)


@way
def default_of_a_parameter(patch, folder):
    def read(rate=1):
        return rate

    return read, lambda: setattr(read, "__defaults__", (5,))
