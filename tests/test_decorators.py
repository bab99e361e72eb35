import abc
import copy
import functools
import inspect
import pickle
import sys

import cloudpickle
import pytest

import converter
from converter.decorators import Decorator, make_decorator, unwrap


def call(self, x: int, mask=None, *rest, training=False):
    """Applies the layer."""
    return self, x, mask


def ours(target, **options):
    return make_decorator(target, lambda *args, **kwargs: target(*args, **kwargs), **options)


def standard(target):
    return functools.wraps(target)(lambda *args, **kwargs: target(*args, **kwargs))


class Counted(Decorator):
    def __init__(self, target, **options):
        self.calls = 0
        super().__init__(target, **options)

    def __call__(self, /, *args, **kwargs):
        self.calls += 1
        return super().__call__(*args, **kwargs)


@Counted
def double(x):
    return 2 * x


STACKS = [[ours], [Counted], [ours, Counted], [Counted, ours, standard], [standard, Counted, ours]]


@pytest.mark.parametrize("stack", STACKS)
def test_inspect_reports_the_target(stack):
    decorated = functools.reduce(lambda target, decorate: decorate(target), stack, call)
    layer = type("Layer", (), {"call": decorated, "plain": call})()
    for seen, expected in (decorated, call), (layer.call, layer.plain):
        for report in inspect.signature, inspect.getfullargspec, inspect.getdoc, inspect.getsource:
            assert report(seen) == report(expected)
        assert (seen.__name__, seen.__module__) == ("call", __name__)
    assert "mask" in inspect.getfullargspec(layer.call).args
    assert layer.call(1, mask=2) == (layer, 1, 2)
    assert decorated(self=0, x=1) == (0, 1, None)


@pytest.mark.parametrize("decorate", [ours, Counted])
def test_name_doc_and_signature_can_be_replaced(decorate):
    signature = inspect.signature(lambda a, b=1: 0)
    decorated = ours(decorate(Counted.__call__, name="run", doc="", signature=signature))
    assert (decorated.__name__, decorated.__qualname__) == ("run", "Counted.run")
    assert decorated.__doc__ == ""
    assert inspect.signature(decorated) == signature
    assert inspect.getfullargspec(decorated).args == ["a", "b"]


def test_the_wrapper_is_returned_and_the_target_is_untouched():
    def wrapper(): ...

    assert make_decorator(call, wrapper, name="other") is wrapper
    assert (call.__name__, vars(call)) == ("call", {})


@pytest.mark.parametrize("decorate", [ours, Counted])
def test_any_callable_is_a_target(decorate):
    class Scale:
        def __call__(self, x, factor=2):
            return x * factor

    for target in Scale(), Scale().__call__, functools.partial(Scale.__call__, None):
        decorated = decorate(target)
        assert decorated(3) == 6 and decorated.__name__
        assert inspect.getfullargspec(decorated).args == ["x", "factor"]
    assert decorate(max)(1, 2) == 2  # It has no signature.
    assert isinstance(decorate(Scale)(), Scale)


@pytest.mark.parametrize("decorate", [ours, Counted])
def test_marks_on_a_function_are_kept(decorate):
    class Base(abc.ABC):
        @decorate
        @abc.abstractmethod
        def run(self): ...

    assert Base.__abstractmethods__ == {"run"}


def test_state_is_not_copied_outwards():
    inner = Counted(abs)
    inner(1)
    outer = Counted(inner)
    outer(1)
    assert (outer.calls, inner.calls) == (1, 2)
    assert not hasattr(ours(inner), "calls")


def test_binding_follows_the_target():
    def arguments(*args):
        return args

    class Base:
        above_class = Counted(Counted(classmethod(arguments)))
        below_class = classmethod(Counted(arguments))
        above_static = Counted(staticmethod(arguments))
        below_static = staticmethod(Counted(arguments))
        bound = Counted("a".join)
        field = property(Counted(arguments))

    class Child(Base):
        pass

    child = Child()
    for owner in Child, child:
        assert owner.above_class(1) == owner.below_class(1) == (Child, 1)
        assert owner.above_static(1) == owner.below_static(1) == (1,)
        assert owner.bound("12") == "1a2"
    assert child.field == (child,)


def test_unwrap_lists_the_wrappers_outermost_first():
    layers = [call]
    for decorate in ours, standard, Counted, functools.cache, ours:
        layers.insert(0, decorate(layers[0]))
    method = type("Layer", (), {"call": layers[0]})().call
    assert unwrap(layers[0]) == unwrap(method) == (layers[:-1], call)
    outer = ours(method)
    assert unwrap(outer) == ([outer, *layers[:-1]], call)


def test_unwrap_sees_through_a_converted_function():
    converted = converter.convert(call)
    outer = ours(converted)
    assert unwrap(outer) == ([outer, converted], call)


@pytest.mark.parametrize("value", [call, len, None, staticmethod, Counted])
def test_unwrap_of_what_wraps_nothing(value):
    assert unwrap(value) == ([], value)


def test_a_cycle_is_an_error():
    class Endless:
        __wrapped__ = property(lambda self: Endless())

    inner = ours(call)
    outer = ours(inner)
    with pytest.raises(ValueError, match="cycle"):
        make_decorator(outer, inner)
    inner.__wrapped__ = outer
    for value in outer, Endless():
        with pytest.raises(ValueError, match="cycle"):
            unwrap(value)


def test_pickling():
    assert pickle.loads(pickle.dumps(double)) is double is copy.deepcopy(double)
    for dumps, target in (pickle.dumps, abs), (cloudpickle.dumps, lambda x: -x):
        counted = Counted(target)
        counted(1)
        clone = pickle.loads(dumps(counted))
        assert (clone(-1), clone.calls, counted.calls) == (1, 2, 1)


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once")
def test_an_annotation_may_be_undefined_yet():
    def target(x: Later): ...  # noqa: F821

    assert list(inspect.signature(ours(target)).parameters) == ["x"]


def test_bad_input_is_named():
    with pytest.raises(TypeError, match="target .* must be callable"):
        Counted(3)
    with pytest.raises(TypeError, match="takes no attributes"):
        make_decorator(call, len)
    with pytest.raises(TypeError, match="inspect.Signature"):
        ours(call, signature="(x)")
