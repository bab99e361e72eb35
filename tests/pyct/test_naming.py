import pytest

from converter.pyct.naming import Namer, mangle


def test_fresh_names_avoid_taken_ones_and_each_other():
    namer = Namer(["ag__", "ag_2__"])
    names = [namer.fresh(stem) for stem in ("ag__", "ag__", "ag_1__", "test__", "x", "x")]
    assert names == ["ag_1__", "ag_3__", "ag_1_1__", "test__", "x", "x_1"]
    assert namer.generated == set(names)


@pytest.mark.parametrize("class_name", ["Box", "_Box", "__"])
@pytest.mark.parametrize("name", ["x", "_x", "__x", "__x_", "__x__", "___"])
def test_mangling_is_pythons(name, class_name):
    names = {}
    exec(f"class {class_name}:\n def f({name}): pass", names)
    assert (mangle(name, class_name),) == names[class_name].f.__code__.co_varnames
    assert mangle(name, None) == name
