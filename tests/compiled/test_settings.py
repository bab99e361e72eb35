"""A setting of the process is changed on every path alike, or the change is refused."""

import contextlib
import decimal
import os
import sys
import warnings

import pytest

from converter import StagingError, convert, function

np = pytest.importorskip("numpy")
jax = pytest.importorskip("jax")
compiled = function(framework="jax")
ONE = np.ones(1)
CONTEXT = decimal.Context()


def settings():
    modes = np.geterr(), np.get_printoptions(), list(warnings.filters), os.getcwd()
    return modes, repr(decimal.getcontext()), CONTEXT.prec, jax.config.jax_debug_infs


def set_precision(context=None):
    (context or decimal.getcontext()).prec = 5


def set_trap():
    decimal.getcontext().traps[decimal.Inexact] = True


def without_source():
    namespace = {"np": np, "__name__": "elsewhere"}
    exec("def change(): np.seterr(over='raise')", namespace)
    return namespace["change"]


CHANGES = {
    "seterr": lambda: np.seterr(over="raise"),
    "print options": lambda: np.set_printoptions(precision=2),
    "precision": set_precision,
    "another context": lambda: set_precision(CONTEXT),
    "trap": set_trap,
    "setcontext": lambda: decimal.setcontext(decimal.Context(prec=5)),
    "filter": lambda: warnings.simplefilter("ignore", BytesWarning, 7),
    "directory": lambda: os.chdir(os.pardir),
    "jax": lambda: jax.config.update("jax_debug_infs", True),
    "unconverted": without_source(),
}


def in_branch(x, change):
    if x[0] < 0:
        change()
    return x


def in_loop(x, change):
    while x[0] < 0:
        change()
        x = x + 1
    return x


def before_return(x, change):
    if x[0] < 0:
        change()
        return -x
    return x


def before_nested_return(x, change):
    if x[0] < 0:
        if x[0] < -1:
            change()
            return -x
    return x


def after_return(x, change):
    if x[0] > 0:
        return -x
    change()
    return x


def after_raise(x, change):
    try:
        if x[0] > 0:
            raise ValueError
        change()
    except ValueError:
        pass
    return x


def in_any(x, change):
    return any(x[0] > 0 if first else change() is None for first in (True, False))


@pytest.mark.parametrize(
    "place, name",
    [(in_branch, name) for name in CHANGES]
    + [
        (place, "seterr")
        for place in (
            in_loop,
            before_return,
            before_nested_return,
            after_return,
            after_raise,
            in_any,
        )
    ],
)
def test_a_change_on_some_paths_is_refused(place, name):
    change, before = CHANGES[name], settings()
    with pytest.raises(StagingError, match="on some traced paths|a change to NumPy's"):
        compiled(lambda x: place(x, change))(ONE)
    assert settings() == before


@contextlib.contextmanager
def put_back():
    directory, precision = os.getcwd(), CONTEXT.prec
    with np.errstate(), np.printoptions(), warnings.catch_warnings(), decimal.localcontext():
        try:
            yield
        finally:
            os.chdir(directory)
            CONTEXT.prec = precision
            jax.config.update("jax_debug_infs", False)


def at_the_top(x, change):
    change()
    assert x[0] > 0
    return x


def on_every_path(x, change):
    if x[0] > 5:
        change()
    else:
        change()
    return x


@pytest.mark.parametrize(
    "place, name", [(at_the_top, name) for name in CHANGES] + [(on_every_path, "seterr")]
)
def test_a_change_outside_any_block_is_made_by_every_call(place, name):
    def history(run):
        seen = []
        for x in (ONE, ONE, -ONE, ONE):
            with put_back():
                with contextlib.suppress(AssertionError):
                    run(x)
                seen.append(settings())
        return seen

    change = CHANGES[name]
    run = compiled(lambda x: place(x, change))
    assert history(run) == history(lambda x: place(x, change))
    assert run.trace_count == 1 or name == "jax"


@pytest.mark.parametrize("name, traces", [("seterr", 2), ("filter", 1)])
def test_a_change_that_was_in_force_when_it_was_traced_is_made_too(name, traces):
    change = CHANGES[name]
    run = compiled(lambda x: at_the_top(x, change))
    with put_back():
        change()
        run(ONE), run(ONE)
        wanted = settings()
    with put_back():
        run(ONE)
        assert settings() == wanted and run.trace_count == traces


def test_a_default_dtype_holds_for_the_rest_of_every_call(on_torch):
    torch = pytest.importorskip("torch")

    @function
    def widen(x):
        torch.set_default_dtype(torch.float64)
        return x + torch.ones(1)

    for _ in range(2):
        x = torch.ones(1)
        try:
            assert widen(x).dtype is widen(x).dtype is torch.get_default_dtype() is torch.float64
        finally:
            torch.set_default_dtype(torch.float32)

    @function
    def third(x):
        torch.set_default_dtype(torch.float64)
        x = x + torch.ones(1) / 3
        torch.set_default_dtype(torch.float32)
        return x

    assert third(x).item() == 1 + 1 / 3


def test_a_default_dtype_is_refused():
    torch = pytest.importorskip("torch")

    class Model(torch.nn.Module):
        def forward(self, x):
            return in_branch(x, lambda: torch.set_default_dtype(torch.float64))

    with pytest.raises(StagingError, match="PyTorch's default dtype"):
        torch.export.export(convert(Model()), (torch.ones(1),))
    assert torch.get_default_dtype() is torch.float32


def in_one_block(x):
    while x[0] < 0:
        old = np.seterr(all="ignore")
        np.seterr(**old)
        with np.errstate(over="ignore"), np.printoptions(precision=3):
            np.seterr(divide="ignore")
        with warnings.catch_warnings(action="always"):
            warnings.simplefilter("ignore")
        with decimal.localcontext(prec=9) as context:
            context.prec = 2
            x = x + float(decimal.Decimal(4) / 3)
        with contextlib.ExitStack() as stack:
            stack.enter_context(np.errstate(all="ignore"))
    return x


def on_both_sides(x):
    old = np.seterr(all="ignore")
    if x[0] < 0:
        np.seterr(**old)
    else:
        x = x * 2
        np.seterr(**old)
    return x


def before_each_exit(x):
    old = np.seterr(all="ignore")
    if x[0] < -5:
        np.seterr(**old)
        raise ValueError("too small")
    if x[0] < 0:
        np.seterr(**old)
        return -x
    if x[0] > 5:
        np.seterr(**old)
        return x
    x = x * len(np.geterr()["over"])
    np.seterr(**old)
    return x


def in_finally(x):
    try:
        old = np.seterr(all="ignore")
        try:
            if x[0] > 5:
                raise ValueError
            if x[0] < 0:
                return -x
        finally:
            np.seterr(**old)
    except ValueError:
        return x * 3
    return x * 2


@pytest.mark.parametrize("original", [in_one_block, on_both_sides, before_each_exit, in_finally])
def test_a_setting_that_is_put_back_is_free(original):
    before, run = settings(), compiled(original)
    for x in (ONE, -ONE, 9 * ONE):
        assert run(x) == pytest.approx(original(x))
        assert settings() == before


def test_what_an_import_sets_is_left_alone(tmp_path, monkeypatch):
    source = "import warnings\nwarnings.simplefilter('ignore', BytesWarning, 7)"
    (tmp_path / "sets_a_filter.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)

    def load():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
        __import__("sets_a_filter")

    assert compiled(lambda x: in_branch(x, load))(ONE) == 1
    del sys.modules["sets_a_filter"]
