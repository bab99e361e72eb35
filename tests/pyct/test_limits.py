import gc
import sys
import threading

import gast
import pytest

from converter.pyct import loader, parser, printer
from converter.pyct.errors import ConversionError
from converter.pyct.limits import deep_trees, headroom


def descend(depth):
    return depth and 1 + descend(depth - 1)


@pytest.mark.parametrize(
    "body",
    [
        "return x" + " + x" * 999,
        "if x == 0: pass" + "\n elif x == 0: pass" * 999 + "\n return 1000",
    ],
    ids=["operators", "elif"],
)
def test_a_thousand_levels_convert(import_text, body):
    function = import_text(f"def f(x):\n {body}").f
    with deep_trees():
        node = gast.NodeTransformer().visit(parser.parse_function(function).node)
    assert loader.load(node, function)(1) == 1000
    assert printer.to_source(node).count("x") > 1000


@pytest.mark.parametrize(
    "text", ["x" + "+x" * 200_000, "-" * 200_000 + "x"], ids=["flat", "nested"]
)
def test_a_tree_that_is_too_deep_names_the_limit(text):
    limit = sys.getrecursionlimit()
    with pytest.raises(ConversionError, match="limit"):
        parser.parse(text)
    assert sys.getrecursionlimit() == limit


def test_headroom_translates_nothing():
    with pytest.raises(RecursionError), headroom():
        descend(10**6)


@pytest.mark.parametrize("switch", [gc.enable, gc.disable])
def test_the_garbage_collector_is_left_as_it_was_found(switch):
    switch()
    try:
        with pytest.raises(KeyError), headroom(), deep_trees():
            assert not gc.isenabled()
            raise KeyError
        assert gc.isenabled() == (switch is gc.enable)
    finally:
        gc.enable()


def test_it_works_from_a_nearly_full_stack():
    def at_the_brink():
        try:
            return at_the_brink()
        except RecursionError:
            with deep_trees():
                return descend(5000)

    limit = sys.getrecursionlimit()
    assert at_the_brink() == 5000
    assert sys.getrecursionlimit() == limit


def test_one_thread_leaving_takes_no_room_from_another():
    limit = sys.getrecursionlimit()
    entered, left, results = threading.Event(), threading.Event(), []

    def work():
        with headroom():
            entered.set()
            left.wait()
            results.append(descend(5000))

    thread = threading.Thread(target=work)
    with headroom():
        thread.start()
        entered.wait()
    left.set()
    thread.join()
    assert results == [5000]
    assert sys.getrecursionlimit() == limit
