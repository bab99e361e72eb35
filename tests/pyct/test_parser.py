import doctest
import functools
import gc
import importlib.util
import os
import pickle
import posixpath
import subprocess
import sys
import weakref
import zipfile
import zipimport

import pytest

from converter.pyct import loader, parser, printer
from converter.pyct.errors import ConversionError, SourceUnavailable

SHOW = """
from converter.pyct import loader, parser, printer
def reload(f): return loader.load(parser.parse_function(f).node, f)

"""


def reload(function):
    return loader.load(parser.parse_function(function).node, function)


def source(function):
    return printer.to_source(parser.parse_function(function).node)


def python(*arguments, folder, stdin=""):
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {"IPYTHONDIR": str(folder), "PYTHON_HISTORY": str(folder / "log")}
    done = subprocess.run(
        command, input=stdin, cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return done.stdout.split()


def test_a_definition_describes_its_place():
    free = 1

    class Box:
        def method(self, a):
            declared: int  # noqa: F842
            return lambda b: (free, super(), self.__x, print)

    definition = parser.parse_function(Box().method)
    assert definition.qualname == Box.method.__qualname__
    assert (definition.filename, definition.class_name) == (__file__, "Box")
    assert definition.freevars == ("__class__", "free")
    assert definition.identifiers >= {"self", "a", "b", "declared", "free", "print"}
    assert printer.to_source(pickle.loads(pickle.dumps(definition)).node) == source(Box.method)


def test_each_tree_is_fresh():
    before = source(reload)
    parser.parse_function(reload).node.body.clear()
    assert source(reload) == before


def test_a_wrapper_is_not_taken_for_what_it_wraps():
    @functools.wraps(reload)
    def wrapper():
        pass

    assert parser.parse_function(wrapper).node.name == "wrapper"


LAMBDAS = """
found = [lambda x: x + 1, lambda x: x - 1, lambda x: lambda y=1: x if y else 0, lambda x: 5]
found += [found[2](7), f"{found.append(lambda x: 8)}{found.append(lambda x: 9)}"][:1]
keep = lambda f: found.append(f) or (lambda g: g)
@keep(lambda x: 10)
def f(a=keep(lambda x: 11), b=lambda x, c=keep(lambda x: 12): 0): pass
class Box:
    keep(lambda x: __name), keep(lambda x: 14)
_Box__name = 13
del found[2]
"""
LAMBDA_RESULTS = [4, 2, 5, 8, 9, 7, 10, 11, 12, 13, 14]


def test_lambdas_on_one_line_in_decorators_and_in_defaults(import_text):
    assert [reload(f)(3) for f in import_text(LAMBDAS).found] == LAMBDA_RESULTS


def test_lambdas_are_told_apart_without_columns(tmp_path):
    (tmp_path / "s.py").write_text(SHOW + LAMBDAS + "print(*[reload(f)(3) for f in found])")
    output = python("-X", "no_debug_ranges", "s.py", folder=tmp_path)
    assert output == list(map(str, LAMBDA_RESULTS))


def test_lambdas_with_the_same_code_keep_their_own_text(import_text):
    pair = import_text("pair = lambda x=1: x, lambda x=2: x, lambda: (yield)").pair
    assert list(map(source, pair)) == ["lambda x=1: x", "lambda x=2: x", "lambda: (yield)"]


AWKWARD = "class É:\n\tdef f(ñ):\n# flush\n\t\tñ += \\\n'''é\n ü'''\n\x0c\n\t\treturn ñ\nf = É.f"


@pytest.mark.parametrize(
    "data",
    [
        AWKWARD.encode(),
        AWKWARD.encode("utf-8-sig"),
        AWKWARD.replace("\n", "\r\n").encode(),
        ("# coding: latin-1\n" + AWKWARD).encode("latin-1"),
    ],
    ids=["plain", "bom", "crlf", "coding"],
)
def test_awkward_text_in_files_and_zip_files(import_text, tmp_path, data):
    assert reload(import_text(data).f)("a") == "aé\n ü"

    with zipfile.ZipFile(tmp_path / "bundle.zip", "w") as bundle:
        bundle.writestr("zipped.py", data)
    spec = zipimport.zipimporter(str(tmp_path / "bundle.zip")).find_spec("zipped")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    assert reload(module.f)("a") == "aé\n ü"


def test_a_frozen_module():
    assert reload(posixpath.join)("a", "b") == "a/b"
    assert parser.parse_function(posixpath.join.__code__).node.name == "join"


def test_a_doctest():
    text = ">>> def f(x):\n...     return x + 1\n>>> reload(f)(1)\n2\n"
    test = doctest.DocTestParser().get_doctest(text, {"reload": reload}, "sample", None, 0)
    assert doctest.DocTestRunner(verbose=False).run(test) == (0, 2)


def test_ipython_cells(tmp_path):
    cells = [
        "import math, asyncio\n%xmode Plain\nawait asyncio.sleep(0)\ndef f(): return math.ceil(.5)",
        "print(reload(f)())",
        "from __future__ import annotations",
        "def f():\n    def g(x: Missing): return 2\n    return g(0)\nprint(reload(f)())",
    ]
    script = SHOW + (
        "from IPython.core.interactiveshell import InteractiveShell\n"
        "shell = InteractiveShell.instance(user_ns={'reload': reload})\n"
        f"for cell in {cells!r}: shell.run_cell(cell).raise_error()"
    )
    assert python("-c", script, folder=tmp_path)[-2:] == ["1", "2"]


@pytest.mark.skipif(sys.version_info < (3, 13), reason="earlier Pythons keep no such source")
def test_the_repl_and_dash_c(tmp_path):
    script = SHOW + "def f(): return 7\n\nprint(reload(f)())\n"
    assert python("-c", script, folder=tmp_path) == ["7"]
    assert python("-i", folder=tmp_path, stdin=script) == ["7"]


def test_optimized_code(tmp_path):
    script = SHOW + "def f():\n 'Doc.'\n assert 0\n return __debug__\nprint(reload(f)())"
    (tmp_path / "s.py").write_text(script)
    assert python("-OO", "s.py", folder=tmp_path) == ["False"]

    names = {}
    exec(compile(script, str(tmp_path / "s.py"), "exec", optimize=1), names)
    assert reload(names["f"])() is False


def test_renamed_code(import_text):
    function = import_text("def f():\n class Local: pass\n return Local, 1e999 - 1e999").f
    function.__code__ = function.__code__.replace(co_name="g", co_qualname="h.g")
    loaded = reload(function)
    assert (loaded.__code__.co_name, loaded.__code__.co_qualname) == ("g", "h.g")
    assert loaded()[0].__qualname__ == function()[0].__qualname__


@pytest.mark.parametrize(
    "function", [eval("lambda: 1"), len, next(iter([(i for i in ())])).gi_code]
)
def test_no_source(function):
    with pytest.raises(SourceUnavailable, match="source"):
        parser.parse_function(function)


@pytest.mark.parametrize(
    "edit",
    [
        "def f(): return -0.0",
        "def f(): return +0  ",
        "def f(): return (((",
        "\ndef f():return +0.0",
    ],
)
def test_an_edited_file_is_refused(import_text, edit):
    module = import_text("def f(): return +0.0")
    assert source(module.f).endswith("+0.0")
    before = os.stat(module.__file__)
    with open(module.__file__, "w") as file:
        file.write(edit)
    os.utime(module.__file__, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(ConversionError, match="edited") as caught:
        parser.parse_function(module.f)
    assert not isinstance(caught.value, SourceUnavailable)


def test_a_module_imported_again_after_an_edit(import_text):
    for value in 1, 2, 1:
        assert reload(import_text(f"def f(): return {value}").f)() == value


def test_nothing_is_kept_alive(import_text):
    module = import_text("def f(): pass")
    parser.parse_function(module.f)
    references = [weakref.ref(item) for item in (module, module.f, module.f.__code__)]
    del module
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


def test_definitions_finds_every_def_without_running_the_file(tmp_path):
    path = tmp_path / "sample.py"
    path.write_text(
        "raise SystemExit\n"
        "class A:\n async def m(self, x):\n  return lambda: 1\n  def dead(): return x\n"
        "match 1:\n case 1:\n  try: pass\n  except E:\n   def f(): pass\n"
    )
    assert [(d.qualname, d.class_name, d.freevars) for d in parser.definitions(path)] == [
        ("A.m", "A", ()),
        ("A.m.<locals>.dead", "A", ("x",)),
        ("f", None, ()),
    ]


def test_definitions_reports_a_bad_file(tmp_path):
    path = tmp_path / "sample.py"
    with pytest.raises(FileNotFoundError):
        list(parser.definitions(path))
    path.write_text("def f(:")
    with pytest.raises(SyntaxError):
        list(parser.definitions(path))
