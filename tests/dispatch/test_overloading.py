import asyncio
import functools
import inspect
import itertools
import operator
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

import cloudpickle
import pytest

from converter import convert
from converter.decorators import unwrap
from converter.dispatch import (
    dispatchable,
    operations,
    overload,
    register_dispatchable_type,
    resolver_of,
)
from converter.dispatch.parameters import Parameters


@register_dispatchable_type
class Money:
    pass


M = Money()


@dispatchable
def add(x, y=0, *, exact=False):
    """Adds."""
    return "default"


@overload(add)
def add_money(x: Money, y: "int | list[Money]" = 0, *, exact=False) -> "Undefined":  # noqa: F821
    return "money", y, exact


def test_the_overload_takes_the_calls_that_match():
    assert add(M) == ("money", 0, False)
    assert add(exact="anything", y=[M], x=M) == ("money", [M], "anything")
    assert add(1) == add(1, [M]) == add(M, "a") == "default"
    with pytest.raises(TypeError, match=r"add\(\) got an unexpected keyword argument 'z'"):
        add(M, z=1)


def test_an_overload_needs_a_dispatchable_argument_among_the_annotated():
    f = dispatchable(lambda x, y: "default")

    @overload(f)
    def _(x: int | Money, y):
        return "overload"

    assert [f(1, 1), f(1, M), f(M, 1)] == ["default", "default", "overload"]


def test_tools_see_through_both():
    assert unwrap(add) == ([add], add.__wrapped__)
    assert unwrap(add_money) == ([], add_money)
    assert inspect.getfullargspec(add).args == inspect.getfullargspec(add_money).args == ["x", "y"]
    assert str(inspect.signature(add)) == "(x, y=0, *, exact=False)"
    assert inspect.getdoc(add) == "Adds."
    assert 'return "default"' in inspect.getsource(add)
    assert "def add_money" in inspect.getsource(add_money)


def test_resolver_of():
    outer = functools.wraps(add)(lambda *args: add(*args))
    assert resolver_of(add)((M,), {}) is add_money
    assert resolver_of(add)((), {"x": 1}) is add.__wrapped__
    assert [resolver_of(f) for f in (outer, add_money, add.__wrapped__, len, M)] == [None] * 5


def test_overloading_through_another_decorator():
    f = functools.cache(dispatchable(lambda x: "default"))

    @overload(f)
    @functools.cache
    def _(x: "Money"):
        return "money"

    assert (f(1), f(M)) == ("default", "money")


def test_strings_may_name_enclosing_scopes():
    @register_dispatchable_type
    class Local:
        pass

    class Namespace:
        Alias = Money

        @dispatchable
        def f(self, x):
            return "default"

        @overload(f)
        def _(self, x: list["Local | Alias"]):
            return "local"

    assert Namespace().f([Local(), M]) == "local"


def test_keyword_only_and_variadic_parameters():
    f = dispatchable(lambda first, /, *rest, key=None, **named: "default")

    @overload(f)
    def _(renamed, /, *values: Money | int, key: Money | None = None, **others: Money):
        return "overload"

    assert f(0, 1, M) == f(0, key=M) == f(0, first=M) == "overload"
    assert f(M) == f(0, M, "a") == f(0, M, key=1) == f(0, M, other=1) == "default"


@pytest.mark.parametrize(
    "function",
    [
        lambda: 0,
        lambda a, b: 0,
        lambda a, /, b=1, *, c: 0,
        lambda a, b=1, *rest, c=2: 0,
        lambda a=0, /, *rest, c, **named: 0,
        lambda a, **named: 0,
    ],
)
def test_binding_agrees_with_python(function):
    parameters = Parameters(inspect.signature(function))
    names = ", ".join(
        f"tuple({name}.values())" if name == "named" else name for name in parameters.names
    )
    oracle = eval(f"lambda {str(inspect.signature(function))[1:-1]}: [{names}]")
    for count, size in itertools.product(range(4), range(4)):
        for keys in itertools.combinations(["a", "b", "c", "rest"], size):
            args, kwargs = tuple(range(10, 10 + count)), {key: key for key in keys}
            try:
                expected = oracle(*args, **kwargs)
            except TypeError:
                assert parameters.bind(args, kwargs) is None
            else:
                assert list(parameters.bind(args, kwargs)) == expected


def test_class_and_static_methods():
    class Bank:
        @dispatchable
        @classmethod
        def open(cls, x):
            return "default"

        @staticmethod
        @dispatchable
        def rate(x):
            return "default"

        @overload(rate)
        @staticmethod
        def _(x: Money):
            return "money"

    @overload(Bank.open)
    def _(cls, x: Money):
        return cls

    assert [Bank().open(1), Bank().open(M)] == ["default", Bank]
    assert [Bank().rate(1), Bank().rate(M)] == ["default", "money"]


def test_async_functions():
    @dispatchable
    async def fetch(x):
        return "default"

    @overload(fetch)
    async def _(x: Money):
        return "money"

    def blocking(x: Money): ...

    assert inspect.iscoroutinefunction(fetch)
    assert [asyncio.run(fetch(x)) for x in (1, M)] == ["default", "money"]
    with pytest.raises(TypeError, match="only one of them is `async`"):
        overload(fetch)(blocking)


@pytest.mark.parametrize(
    ("implementation", "message"),
    [
        (lambda x, y=0: 0, "lacks the parameter `exact`"),
        (lambda x, y=0, *, exact=False, more=1: 0, "extra parameter `more`"),
        (lambda x, z=0, *, exact=False: 0, "`z` where the function has `y`"),
        (lambda x, y=0, exact=False: 0, "`exact` must be keyword-only"),
        (lambda x, y, *, exact=False: 0, "`y` must default to 0"),
        (lambda x, y=False, *, exact=False: 0, "`y` must default to 0"),
        (3, "must be callable"),
    ],
)
def test_a_signature_that_does_not_fit_is_refused(implementation, message):
    with pytest.raises(TypeError, match=message):
        overload(add)(implementation)


def test_unusable_annotations_are_refused():
    def undefined(x: "Nowhere"): ...  # noqa: F821
    def unsupported(x: dict[str, Money]): ...

    register = overload(dispatchable(lambda x: 0))
    with pytest.raises(ValueError, match="`x` in .*undefined.*'Nowhere' is not defined"):
        register(undefined)
    with pytest.raises(ValueError, match="`x` in .*unsupported.*supported are"):
        register(unsupported)
    with pytest.raises(ValueError, match="never be chosen"):
        register(lambda x: 0)


@pytest.mark.parametrize("function", [sorted, add_money, []])
def test_only_dispatchable_functions_and_operations_take_overloads(function):
    with pytest.raises(
        TypeError, match="@dispatchable function, or one of len, .*operator.getitem"
    ):
        overload(function)


def test_threads_register_and_call_at_once():
    f = dispatchable(lambda x: None)

    def work(number):
        cls = type("Own", (), {})

        @overload(f)
        def _(x: cls):
            return number

        before = f(cls())
        register_dispatchable_type(cls)
        return before, {f(cls()) for _ in range(20)}

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(work, range(32))) == [(None, {n}) for n in range(32)]
    finally:
        sys.setswitchinterval(interval)


def test_pickles_by_name():
    assert pickle.loads(pickle.dumps(add)) is add


def test_cloudpickle_takes_the_overloads_to_a_process_that_loads_no_framework(tmp_path):
    @register_dispatchable_type
    class Local:
        pass

    f = dispatchable(lambda x: "default")

    @overload(f)
    def _(x: Local):
        return "local"

    assert f(Local()) == "local"
    script = (
        "import pickle, sys, converter.tracing; f, x = pickle.load(sys.stdin.buffer);"
        "print(f(x), f(1), {'numpy', 'jax', 'torch', 'tensorflow'} & set(sys.modules))"
    )
    payload = cloudpickle.dumps((f, Local()))
    output = subprocess.check_output([sys.executable, "-c", script], input=payload, cwd=tmp_path)
    assert output.strip() == b"local default set()"


@pytest.fixture
def overloaded(monkeypatch):
    monkeypatch.setattr(operations, "OVERLOADED", {})
    monkeypatch.setattr(operations, "REPLACED", set())
    monkeypatch.setattr(operations, "INTACT", ModuleType("builtins"))
    return operations.OVERLOADED


def test_an_operation_gets_its_entry_with_its_first_overload(overloaded):
    def length(x: Money):
        return 7

    def lengths(x: list[Money]):
        return 8

    register = overload(len)
    with pytest.raises(ValueError):
        register(lambda x: 0)
    assert overloaded == {}
    assert register(length) is length and register(lengths) is lengths
    assert list(overloaded) == [len] and overloaded[len].dispatch((M,), {}) == 7
    assert operations.REPLACED == {id(len)} and operations.INTACT.len is None
    for args, kwargs in [((), {}), (([1],), {}), ((M, M), {}), ((), {"x": M}), ((), {"obj": M})]:
        assert overloaded[len].dispatch(args, kwargs) is NotImplemented
    with pytest.raises(TypeError):
        len(M)


@pytest.mark.parametrize("operation", operations.OPERATIONS, ids=lambda op: op.__name__)
def test_every_operation_can_be_overloaded(overloaded, operation):
    @overload(operation)
    def _(x: Money, *rest, **named):
        return rest

    rest = {operator.getitem: (0,), operator.setitem: (0, 1)}.get(operation, ())
    assert overloaded[operation].dispatch((M, *rest), {}) == rest
    assert overloaded[operation].dispatch((1, *rest), {}) is NotImplemented
    assert overloaded[operation].dispatch((M, *rest), {"unknown": 1}) is NotImplemented


def test_each_form_of_a_builtin_has_its_own_overload(overloaded):
    @overload(min)
    def of_list(amounts: list[Money], *, default=None):
        return "list", default

    @overload(min)
    def of_several(a: Money | int, b: Money | int, *rest: Money | int):
        return "several"

    dispatch = overloaded[min].dispatch
    assert dispatch(([M],), {"default": 3}) == ("list", 3)
    assert dispatch((1, M), {}) == dispatch((1, 2, 3, M), {}) == "several"
    for args, kwargs in [((1, 2), {}), ((M,), {}), ((M, M), {"key": abs}), (([],), {})]:
        assert dispatch(args, kwargs) is NotImplemented


def test_a_builtins_keywords_reach_parameters_of_any_name(overloaded):
    @overload(round)
    def _(amount: Money, places=2):
        return places

    kwargs = {"ndigits": 5, "number": M}
    assert overloaded[round].dispatch((), kwargs) == 5 and len(kwargs) == 2
    assert overloaded[round].dispatch((M,), {}) == 2


@pytest.mark.parametrize(
    ("operation", "implementation", "message"),
    [
        (len, lambda x, y: 0, "at most 1"),
        (operator.setitem, lambda x, key: 0, "at least 3"),
        (zip, lambda *xs, longest=True: 0, "no keyword `longest`"),
        (sum, lambda xs, *, start=0: 0, "`start` by position"),
    ],
)
def test_a_form_that_the_operation_lacks_is_refused(overloaded, operation, implementation, message):
    with pytest.raises(TypeError, match=message):
        overload(operation)(implementation)
    assert overloaded == {}


def test_an_overload_may_hand_the_call_back_to_the_builtin():
    @register_dispatchable_type
    class Stack(list):
        pass

    @overload(len)
    def _(x: Stack):
        return NotImplemented if x else -1

    length = convert(lambda x: len(x))
    assert [length(Stack()), length(Stack("ab"))] == [-1, 2]
