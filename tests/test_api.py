import asyncio
import concurrent.futures
import contextlib
import functools
import gc
import inspect
import operator
import pickle
import subprocess
import sys
import textwrap
import warnings
import weakref
from dataclasses import dataclass

import cloudpickle
import gast
import pytest
from sources import define

import converter
from converter import (
    Base,
    ConversionError,
    ConversionWarning,
    convert,
    current_scope,
    do_not_convert,
    function_scope,
    is_converted,
    to_code,
)
from converter.dispatch import dispatchable, overload, register_dispatchable_type


def where():
    return current_scope()


class Model:
    def __init__(self, scale=1):
        self.made_in = current_scope()

    def _step(self):
        return current_scope()

    def __call__(self, x=0, *, mask=None):
        return current_scope()

    @classmethod
    def build(cls):
        return current_scope()

    @staticmethod
    def helper():
        return current_scope()


class Interned:
    def __new__(cls):
        instance = super().__new__(cls)
        instance.made_in = current_scope()
        return instance


@dataclass(frozen=True)
class Record:
    value: int

    def __post_init__(self):
        object.__setattr__(self, "made_in", current_scope())


def test_callees_of_every_kind_are_converted():
    @convert
    def outer():
        model = Model()
        calls = [where, model._step, model, Model.build, model.helper, functools.partial(where)]
        return [model.made_in, Interned().made_in, Record(1).made_in] + [call() for call in calls]

    assert [scope.removeprefix("outer/") for scope in outer()] == [
        *("Model/init__", "Interned/new__", "Record/post_init__", "where", "Model/step"),
        *("Model/call__", "Model/build", "Model/helper", "where"),
    ]
    assert current_scope() == ""
    assert convert(Model._step)(None) == "Model/step"


def test_callees_that_are_left_alone():
    marked = do_not_convert(lambda: where())

    @functools.wraps(textwrap.dedent)
    def disguised():
        return current_scope()

    @functools.wraps(marked)
    def wrapper():
        return current_scope()

    def outer():
        return marked(), textwrap.indent("x", "", lambda _: False), disguised(), wrapper()

    assert convert(outer)() == ("outer", "x", "outer/disguised", "outer/wrapper")
    assert convert(outer, recursive=False)() == ("outer", "x", "outer", "outer")
    assert is_converted(convert(textwrap.dedent)) and is_converted(convert(marked))


def test_scopes_in_threads_tasks_and_generators():
    def rows():
        with function_scope("part"):
            yield current_scope()

    async def task():
        await asyncio.sleep(0)
        return where()

    async def main():
        return await asyncio.gather(task(), task())

    @convert
    def threaded():
        with concurrent.futures.ThreadPoolExecutor() as pool:
            return pool.submit(current_scope).result()

    suspended = convert(rows)()
    assert (next(suspended), current_scope()) == ("rows/part", "")
    assert asyncio.run(convert(main)()) == ["task/where"] * 2
    assert threaded() == ""


def test_function_scope_by_hand():
    @contextlib.contextmanager
    def stage(name):
        with function_scope(name):
            yield

    with function_scope("a"), stage("b"):
        assert convert(where)() == "a/b/where"
    assert current_scope() == ""


def test_passes_run_first_and_reach_callees():
    class Doubled(Base):
        def visit_Constant(self, node):
            return gast.Constant(node.value * 2, None)

    def inner():
        return 5

    def outer():
        return inner() + 1

    assert (convert(outer, passes=[Doubled])(), convert(passes=[Doubled])(outer)()) == (12, 12)
    assert convert(outer)() == 6
    twice = convert(convert(outer, passes=[Doubled]))
    assert twice() == convert(twice, passes=[Doubled])() == 12
    assert "(), 2)" in to_code(outer, passes=[Doubled])


def test_a_users_own_runtime_names():
    def f(ag__, test__):
        jump__ = 5
        if ag__ and test__:
            return sorted(locals())
        return jump__

    assert [convert(f)(1, x) for x in (1, 0)] == [["ag__", "jump__", "test__"], 5]


def test_the_converted_function_is_like_the_original():
    def f(a: int, b: "Missing" = [], *, mask=None) -> str:  # noqa: B006, F821
        """Doc."""

    f.extra = 1
    g = convert(f)
    for name in ("__name__", "__qualname__", "__module__", "__doc__", "__annotations__", "extra"):
        assert getattr(g, name) == getattr(f, name)
    assert g.__defaults__[0] is f.__defaults__[0] and g.__globals__ is f.__globals__
    for inspect_it in (inspect.signature, inspect.getfullargspec, inspect.getsource):
        assert inspect_it(g) == inspect_it(f)
    assert is_converted(g) and not is_converted(f) and convert(g) is g


def test_convert_among_other_decorators():
    log = []

    def logged(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            log.append(function.__name__)
            return function(*args, **kwargs)

        return wrapper

    class Layer:
        @convert
        @logged
        def call(self, x, mask=None):
            return current_scope()

        @logged
        @convert
        def below(self):
            return current_scope()

        @convert
        @classmethod
        def build(cls):
            return cls, current_scope()

        @convert
        @staticmethod
        def static():
            return current_scope()

        @convert
        @property
        def size(self):
            return current_scope()

        @convert
        @functools.cache  # noqa: B019
        def cached(self):
            log.append("cached")
            return current_scope()

        @convert
        @contextlib.contextmanager
        def entered(self):
            yield current_scope()

    layer = Layer()
    assert (layer.call(1), layer.below()) == ("wrapper/Layer/call", "Layer/below")
    assert (layer.build(), layer.static()) == ((Layer, "Layer/build"), "Layer/static")
    assert (layer.size, layer.cached(), layer.cached()) == ("Layer/size", *["Layer/cached"] * 2)
    with layer.entered() as scope:
        assert scope == "Layer/entered"
    assert log == ["call", "below", "cached"]
    assert "mask" in inspect.getfullargspec(layer.call).args and is_converted(layer.below)


def test_partials_bound_methods_and_callable_objects():
    model = Model()
    converted = convert(model)
    assert converted() == convert(functools.partial(model.__call__, 1))() == "Model/call__"
    assert convert(model._step)() == "Model/step"
    assert converted.made_in == "" and "mask" in inspect.signature(converted).parameters
    converted.made_in = "changed"
    assert model.made_in == converted.made_in == "changed"
    assert is_converted(converted) and not is_converted(model)
    assert "function_scope('Model/call__')" in to_code(model)


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        (len, "not written in Python"),
        (3, "not a function"),
        (Model, "its methods"),
        (eval("lambda: 0"), "source"),
    ],
)
def test_what_cannot_be_converted(target, cause):
    with pytest.raises(ConversionError, match=cause):
        convert(target)


@pytest.mark.parametrize(
    "options", [{"passes": Base}, {"passes": [len]}, {"include": "json"}, {"backends": [1]}]
)
def test_bad_options(options):
    with pytest.raises(TypeError):
        convert(where, **options)


def test_callees_that_cannot_be_converted(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("def edited():\n    return 1\n")
    names = {}
    exec(compile(path.read_text(), str(path), "exec"), names)
    path.write_text("def edited():\n    return 222\n")
    edited, sourceless = names["edited"], eval("lambda: 2")

    def outer():
        return edited() + sourceless() + edited()

    with pytest.warns(ConversionWarning, match="edited") as caught:
        converted = convert(outer)
        assert converted() == 4
        gc.collect()
        assert converted() == 4
    assert len(caught) == 1
    with pytest.raises(ConversionError, match="edited"):
        convert(outer, strict=True)()


def test_a_callee_that_changes():
    def inner(a=1):
        return a

    def other(a=1):
        return -a

    outer = convert(lambda: inner())
    assert outer() == 1
    inner.__defaults__ = (2,)
    assert outer() == 2
    inner.__code__ = other.__code__
    assert outer() == -2


def test_constructors_behave():
    class Returns:
        def __init__(self):
            return 1

    class Warns:
        def __init__(self, stop):
            if stop:
                return
            warnings.warn("old", stacklevel=2)

    with pytest.raises(TypeError, match="should return None"):
        convert(lambda: Returns())()
    with pytest.warns(UserWarning) as caught:
        made = convert(lambda: [Warns(True), Warns(False)])()
    assert [type(one) for one in made] == [Warns] * 2 and caught[0].filename == __file__


@register_dispatchable_type
class Shelf:
    def __init__(self):
        self.written = None


@overload(len)
def _shelf_length(shelf: Shelf):
    return 42


@overload(operator.getitem)
def _shelf_item(shelf: Shelf, key):
    return key, shelf.written


@overload(operator.setitem)
def _set_shelf_item(shelf: Shelf, key, value):
    shelf.written = key, value


def test_a_third_partys_type_overloads_builtins_and_items():
    @convert
    def f(container):
        container[0] = "x"
        return len(container), container[0]

    assert (f(Shelf()), f([1])) == ((42, (0, (0, "x"))), (1, "x"))


def test_overloads_of_a_dispatchable_callee_are_converted():
    @dispatchable
    def describe(value):
        return current_scope()

    @overload(describe)
    def shelf(value: Shelf):
        return current_scope()

    assert convert(lambda: (describe(1), describe(Shelf())))() == ("describe", "shelf")


@convert
def clipped(x):
    return 9 if x > 9 else x


def test_pickling_by_name():
    assert pickle.loads(pickle.dumps(clipped)) is clipped


def test_cloudpickle_into_another_process():
    f = define(
        """
        def f(limit):
            def clip(x):
                while x > limit:
                    x = x - 4
                return x
            return clip
        """
    )
    pickled = cloudpickle.dumps([convert(f(9)), convert(f)(9)])
    script = textwrap.dedent("""
        import importlib.util, pickle, sys
        functions = pickle.load(sys.stdin.buffer)
        if importlib.util.find_spec("jax"):
            import jax
            functions += [jax.jit(f) for f in functions]
        print({int(f(20)) for f in functions})
    """)
    done = subprocess.run([sys.executable, "-Pc", script], input=pickled, capture_output=True)
    assert done.stdout.strip() == b"{8}", done.stderr.decode()


def test_threads_convert_at_once():
    functions = [define(f"def f(x):\n    return g(x) + {n} if x else 0", g=abs) for n in range(20)]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda f: convert(f)(-1), functions * 5))
    assert results == list(range(1, 21)) * 5


def test_the_cache_keeps_nothing_alive_and_loads_no_modules():
    class Payload:
        pass

    source = """
        def f(payload):
            def recursive(n):
                return payload if not n else recursive(n - 1)
            return recursive
    """
    call = convert(lambda callee: callee(2))
    call(define(source)(None))
    modules = set(sys.modules)
    payload, make = Payload(), define(source)
    assert call(make(payload)) is convert(make)(payload)(2) is payload
    watched = [weakref.ref(value) for value in (payload, make, make.__code__)]
    del payload, make
    gc.collect()
    gc.collect()
    assert [reference() for reference in watched] == [None] * 3
    assert set(sys.modules) == modules


def test_importing_loads_no_framework():
    script = (
        "import sys, textwrap, converter; converter.convert(textwrap.dedent)(' a');"
        "print({'jax', 'torch', 'tensorflow', 'numpy', 'rich'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-Pc", script], text=True).strip() == "set()"


def test_every_public_name_exists():
    assert all(getattr(converter, name) for name in converter.__all__)


class Setting(property):
    def __init__(self, setter):
        super().__init__(None, setter)


@pytest.mark.parametrize(
    "hold",
    [
        Setting,
        functools.partialmethod,
        functools.cached_property,
        functools.singledispatchmethod,
        functools.cache,
        contextlib.contextmanager,
    ],
)
def test_holders_of_functions(hold):
    holder = hold(Model._step)
    holder.extra = 1
    converted = convert(holder)
    assert type(converted) is type(holder) and converted.extra == 1
    assert is_converted(converted) and not is_converted(holder) and convert(converted) is converted
    assert "function_scope('Model/step')" in to_code(holder)


def test_converted_descriptors_work_in_a_class():
    class Owner:
        cached = convert(functools.cached_property(Model._step))
        fixed = convert(functools.partialmethod(Model.__call__, 1))
        dispatched = convert(functools.singledispatchmethod(Model.__call__))

    assert Owner().cached == "Model/step"
    assert Owner().fixed() == Owner().dispatched(1) == "Model/call__"


def test_a_converted_decorator_object_keeps_its_name():
    converted = convert(converter.decorators.Decorator(where))
    assert converted.__name__ == "where" and converted() == "where"
    assert inspect.getfullargspec(converted) == inspect.getfullargspec(where)


def test_a_converted_object_pickles():
    assert pickle.loads(pickle.dumps(convert(Model())))() == "Model/call__"


def test_a_callable_that_is_false():
    class Empty(Model):
        def __len__(self):
            return 0

    assert convert(functools.partial(Empty()))() == "Model/call__"


def test_a_scope_can_be_entered_twice():
    with (scope := function_scope("a")), scope:
        assert current_scope() == "a/a"
    assert current_scope() == ""
