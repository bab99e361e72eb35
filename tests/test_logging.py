import logging
import subprocess
import sys
import textwrap

import pytest

from converter import convert, do_not_convert, explain, function, is_converted, to_code


@pytest.fixture
def logged(caplog):
    caplog.set_level(logging.DEBUG, logger="converter")
    return lambda: [
        (record.levelname, record.getMessage().replace(" test_", " ", 1))
        for record in caplog.records
        if record.name == "converter"
    ]


def test_it_says_what_was_converted_and_then_what_was_cached(logged):
    def double(x):
        return 2 * x

    convert(double)
    convert(double)
    name, line = double.__qualname__.removeprefix("test_"), double.__code__.co_firstlineno
    assert logged() == [
        ("INFO", f"converted: {name} ({__file__}, line {line})"),
        ("DEBUG", f"cached: {name}"),
    ]


def test_a_callee_is_logged_when_it_is_first_called(logged):
    def callee():
        pass

    @do_not_convert
    def marked():
        pass

    @convert
    def caller():
        for _ in range(3):
            callee()
            marked()

    assert len(logged()) == 1
    caller()
    _, converted, skipped = logged()
    assert converted[1].startswith("converted: ") and ".callee (" in converted[1]
    assert skipped[1].startswith("skipped: ")
    assert skipped[1].endswith(".marked: it is marked with do_not_convert.")


def test_a_skipped_library_function_comes_with_the_reason(logged):
    # Options of its own, because each set of options meets a callee once.
    convert(lambda: textwrap.dedent(""), exclude=["logging_test"])()
    assert ("DEBUG", "skipped: dedent: it belongs to the standard library.") in logged()


def test_it_is_silent_by_default_and_does_not_import_rich(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, textwrap, converter\n"
        "converter.convert(lambda: textwrap.dedent(''))()\n"
        "converter.to_code(textwrap.dedent)\n"
        "assert 'rich' not in sys.modules\n"
    )
    ran = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, "", "")


def magnitude(x):
    return x if x > 0 else -x


def test_the_switch_leaves_functions_as_they_are_and_says_so(monkeypatch, logged):
    monkeypatch.setenv("CONVERTER_DISABLE", "1")
    assert convert(magnitude) is magnitude
    assert convert(strict=True)(magnitude) is magnitude
    assert logged()[0] == ("INFO", "skipped: magnitude: CONVERTER_DISABLE is set.")


def test_the_switch_does_not_blind_the_tools_for_looking(monkeypatch):
    monkeypatch.setenv("CONVERTER_DISABLE", "1")
    assert "function_scope" in to_code(magnitude)
    assert "Python: true" in explain(magnitude, 1).text


@pytest.mark.parametrize("value", ["", "0"])
def test_the_switch_can_be_set_to_off(monkeypatch, value):
    monkeypatch.setenv("CONVERTER_DISABLE", value)
    assert is_converted(convert(magnitude))


def test_a_function_made_under_the_switch_stays_plain_python(monkeypatch):
    numpy = pytest.importorskip("numpy")
    pytest.importorskip("jax")
    monkeypatch.setenv("CONVERTER_DISABLE", "1")
    plain = function(magnitude, framework="jax")
    monkeypatch.delenv("CONVERTER_DISABLE")
    assert (plain(numpy.float64(-2)), plain.trace_count) == (2, 0)


def test_a_second_trace_is_logged_with_its_reason(logged):
    jnp = pytest.importorskip("jax").numpy
    compiled = function(magnitude)
    compiled(jnp.float32(1)), compiled(jnp.int32(1))
    assert ("INFO", "retraced: magnitude: `x` was float32[] and is int32[]") in logged()
