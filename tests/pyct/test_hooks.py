import ast
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType

import pytest

from converter.pyct import loader, parser
from converter.pyct.errors import ConversionError

TEXT = "def f():\n    return 1\n"


def reload(function):
    return loader.load(parser.parse_function(function).node, function)


def test_pytests_explanations_are_kept():
    def check(x):
        assert x
        assert (y := abs(x)) == 3 and [z + 1 for z in range(y)], f"{x}"

    assert reload(check).__code__ == check.__code__
    with pytest.raises(AssertionError, match="assert \\(2 == 3"):
        reload(check)(-2)


def test_an_assert_that_pytest_rewrote_to_nothing():
    def check():
        assert True
        return 1

    assert reload(check)() == 1


class TreeHook(SourceFileLoader):
    @staticmethod
    def source_to_code(data, path):
        tree = ast.parse(data)
        tree.body[0].body[0].value = ast.Constant(2)
        return compile(ast.fix_missing_locations(tree), path, "exec")


class TextHook(SourceFileLoader):
    def source_to_code(self, data, path):
        return super().source_to_code(data.replace(b"1", b"2"), path)


class BytecodeHook(SourceFileLoader):
    def source_to_code(self, data, path):
        module = super().source_to_code(data, path)
        constants = [
            c.replace(co_consts=(*c.co_consts, "probe")) if isinstance(c, CodeType) else c
            for c in module.co_consts
        ]
        return module.replace(co_consts=tuple(constants))


@pytest.mark.parametrize(("hook", "result"), [(TreeHook, 2), (TextHook, 2), (BytecodeHook, 1)])
def test_a_hooked_module_converts_until_it_is_edited(import_text, hook, result):
    module = import_text(TEXT, hook)
    assert reload(module.f)() == module.f() == result
    Path(module.__file__).write_text(TEXT.replace("f()", "f(x)"))
    with pytest.raises(ConversionError, match="edited"):
        reload(module.f)


def test_a_rewrite_that_cannot_be_repeated_is_refused(import_text):
    module = import_text(TEXT)
    exec(compile(TEXT.replace("1", "2"), module.__file__, "exec"), vars(module))
    with pytest.raises(ConversionError, match="a tool changed the code"):
        reload(module.f)
