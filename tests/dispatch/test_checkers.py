import abc
import gc
import typing
import weakref
from typing import List, Optional, Union  # noqa: UP035

import pytest

from converter.dispatch import (
    Dispatcher,
    InstanceChecker,
    ListChecker,
    Match,
    SignatureChecker,
    UnionChecker,
    is_dispatchable_type,
    make_type_checker,
    register_dispatchable_type,
)

NO, YES, DISPATCHABLE = Match.NO_MATCH, Match.MATCH, Match.MATCH_DISPATCHABLE


@register_dispatchable_type
class Ragged:
    pass


class SubRagged(Ragged):
    pass


INT, STR, RAGGED = InstanceChecker(int), InstanceChecker(str), InstanceChecker(Ragged)


def test_instance_checker():
    checker = InstanceChecker(int, Ragged, type(None))
    values = [1, True, None, "1", Ragged, Ragged(), SubRagged()]
    assert list(map(checker.check, values)) == [YES, YES, YES, NO, NO, DISPATCHABLE, DISPATCHABLE]
    assert (checker.cost, repr(checker)) == (3, "int | Ragged | None")
    assert InstanceChecker(object).check(Ragged()) is DISPATCHABLE


def test_the_answer_is_cached_per_class():
    asked = []

    class Counting(type):
        def __subclasscheck__(cls, other):
            asked.append(other)
            return other is int

    checker = InstanceChecker(Counting("Whole", (), {}))
    assert checker.cache_size == 0
    assert list(map(checker.check, [1, 2, "a", 3, "b"])) == [YES, YES, NO, YES, NO]
    assert (checker.cache_size, asked) == (2, [int, str])


def test_neither_cache_nor_registry_keeps_a_class_alive():
    checker = InstanceChecker(object)
    for round_ in range(6):  # A new class often gets a dead one's id.
        cls = type("Temporary", (), {})
        if round_ % 2:
            register_dispatchable_type(cls)
        assert checker.check(cls()) is (DISPATCHABLE if round_ % 2 else YES)
        assert checker.cache_size == 1
        alive = weakref.ref(cls)
        del cls
        gc.collect()
        assert alive() is None and checker.cache_size == 0


def test_a_late_registration_is_seen():
    class Late:
        pass

    class Child(Late):
        pass

    checker = InstanceChecker(Late)
    assert checker.check(Child()) is YES and not is_dispatchable_type(Child)
    assert register_dispatchable_type(Late) is Late
    assert checker.check(Child()) is DISPATCHABLE and is_dispatchable_type(Child)


def test_a_late_virtual_subclass_is_seen():
    @register_dispatchable_type
    class Sparse(metaclass=abc.ABCMeta):  # noqa: B024
        pass

    class Coordinates:
        pass

    checker = InstanceChecker(Sparse)
    assert checker.check(Coordinates()) is NO and not is_dispatchable_type(Coordinates)
    Sparse.register(Coordinates)
    assert checker.check(Coordinates()) is DISPATCHABLE and is_dispatchable_type(Coordinates)


def test_a_registration_during_a_check_is_not_lost():
    class Racing(type):
        def __subclasscheck__(cls, other):
            if other is Late:
                register_dispatchable_type(Late)
            return False

    class Late:
        pass

    trigger = register_dispatchable_type(Racing("Trigger", (), {}))
    assert not is_dispatchable_type(Late)
    assert is_dispatchable_type(Late)
    del trigger, Racing.__subclasscheck__


def test_a_protocol_is_asked_about_each_value():
    @typing.runtime_checkable
    class Named(typing.Protocol):
        name: str

    class Thing:
        pass

    named = Thing()
    named.name = "a"
    assert list(map(InstanceChecker(Named).check, [Thing(), named, Thing()])) == [NO, YES, NO]
    with pytest.raises(TypeError, match="Named cannot be dispatchable"):
        register_dispatchable_type(Named)


def test_a_class_need_not_be_hashable():
    class Unhashable(type):
        __hash__ = None

    assert RAGGED.check(Unhashable("Odd", (Ragged,), {})()) is DISPATCHABLE


def test_union_checker_gives_the_best_match():
    checker = UnionChecker([InstanceChecker(list, str), ListChecker(RAGGED)])
    assert list(map(checker.check, [1, "a", [1], [Ragged()]])) == [NO, YES, YES, DISPATCHABLE]
    assert (checker.cost, repr(checker)) == (13, "list | str | list[Ragged]")


def test_list_checker():
    checker = ListChecker(InstanceChecker(int, Ragged))
    assert (checker.cost, repr(checker)) == (20, "list[int | Ragged]")
    for sequence in list, tuple:
        cases = [[], [1, 2], [Ragged(), 1], [1, Ragged()], [Ragged(), "a"]]
        results = [checker.check(sequence(case)) for case in cases]
        assert results == [YES, YES, DISPATCHABLE, DISPATCHABLE, NO]
    iterator = iter([1])
    assert {checker.check(v) for v in [iterator, {1: 1}, {1}, range(2), "", Ragged()]} == {NO}
    assert list(iterator) == [1]


@pytest.mark.parametrize(
    ("annotation", "kind", "cost", "text"),
    [
        (int, InstanceChecker, 1, "int"),
        (list, InstanceChecker, 1, "list"),
        (None, InstanceChecker, 1, "None"),
        (Union[int, str], InstanceChecker, 2, "int | str"),  # noqa: UP007
        (Optional[Ragged], InstanceChecker, 2, "Ragged | None"),  # noqa: UP045
        (int | str | None, InstanceChecker, 3, "int | str | None"),
        (list[int], ListChecker, 10, "list[int]"),
        (list[None], ListChecker, 10, "list[None]"),
        (List[List[int]], ListChecker, 100, "list[list[int]]"),  # noqa: UP006
        (int | list[str | None] | Ragged, UnionChecker, 23, "int | Ragged | list[str | None]"),
        (list[int] | list[str], UnionChecker, 21, "list[int] | list[str]"),
    ],
)
def test_make_type_checker(annotation, kind, cost, text):
    checker = make_type_checker(annotation)
    assert (type(checker), checker.cost, repr(checker)) == (kind, cost, text)


class Static(typing.Protocol):
    def run(self): ...


@pytest.mark.parametrize(
    "annotation",
    [
        *(3, "int", (int, str), [int], typing.Any, typing.TypeVar("T"), Static),
        *(dict[str, int], tuple[int, ...], list[int, str], List, list[set[int]]),  # noqa: UP006
        *(typing.Literal[1], int | typing.Sequence[int], typing.Annotated[int, "a"]),
        typing.TypedDict("Row", {"a": int}),
    ],
    ids=repr,
)
def test_other_annotations_are_refused(annotation):
    with pytest.raises(ValueError, match=r"supported are classes, None, Union.*List\[X\]"):
        make_type_checker(annotation)


def test_signature_checker():
    either = InstanceChecker(int, Ragged)
    checker = SignatureChecker([(2, either), (0, either)])
    assert checker.check([Ragged(), "any", 1]) and checker.check([1, "any", Ragged(), "more"])
    assert not checker.check([1, Ragged(), 1])
    assert not checker.check([Ragged(), 1, "a"])
    assert not checker.check([Ragged(), 1])
    assert not SignatureChecker([]).check([Ragged()])
    assert repr(checker) == "SignatureChecker(args[0]: int | Ragged, args[2]: int | Ragged)"


def test_signature_checker_checks_the_cheapest_first():
    element = InstanceChecker(Ragged)
    checker = SignatureChecker([(0, ListChecker(element)), (1, INT)])
    assert not checker.check([[Ragged()], "a"]) and element.cache_size == 0
    assert checker.check([[Ragged()], 1]) and element.cache_size == 1


@pytest.fixture
def add():
    dispatcher = Dispatcher("add", ["x", "y", "name"], ("sum",))
    dispatcher.register(SignatureChecker([(0, RAGGED), (2, STR)]), lambda *args: args)
    return dispatcher


def test_dispatcher_binds_keywords_and_defaults(add):
    x = Ragged()
    assert add.dispatch((x, 1), {}) == (x, 1, "sum")
    assert add.dispatch([x, 1, "a"], None) == (x, 1, "a")
    assert add.dispatch((), {"name": "a", "y": 1, "x": x}) == (x, 1, "a")


def test_dispatcher_declines_what_does_not_match_or_bind(add):
    x = Ragged()
    calls = [((1, x), {}), ((x, 1, 2), {}), ((x,), {}), ((x, 1, "a", 2), {})]
    for args, kwargs in [*calls, ((x, 1), {"x": x}), ((x, 1), {"z": 1})]:
        assert add.dispatch(args, kwargs) is NotImplemented


def test_two_matches_name_the_function_and_the_candidates(add):
    def right(x, y, name):
        return "right"

    add.register(SignatureChecker([(1, RAGGED)]), right)
    assert add.dispatch((1, Ragged()), {}) == "right"
    message = r"(?s)add matches 2 .*<lambda>\(x: Ragged, name: str\).*right\(y: Ragged\) at .*line"
    with pytest.raises(ValueError, match=message):
        add.dispatch((Ragged(), Ragged()), {})


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: register_dispatchable_type(Ragged()), "takes a class"),
        (lambda: InstanceChecker(), "at least one"),
        (lambda: InstanceChecker(list[int]), "takes classes"),
        (lambda: UnionChecker([]), "at least one"),
        (lambda: ListChecker(int), "expected a checker"),
        (lambda: SignatureChecker([(-1, INT)]), "position"),
        (lambda: Dispatcher("f", "xy", ()), "list of names"),
        (lambda: Dispatcher("f", ["x"], (1, 2)), "2 defaults for 1"),
        (lambda: Dispatcher("f", ["x"], ()).register(INT, abs), "expected a SignatureChecker"),
        (lambda: Dispatcher("f", ["x"], ()).register(SignatureChecker([]), 1), "callable"),
        (lambda: Dispatcher("f", [], ()).register(SignatureChecker([(0, INT)]), abs), "not have"),
    ],
)
def test_bad_input_is_named(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()
