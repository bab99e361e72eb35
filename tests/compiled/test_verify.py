"""`verify` passes what is right, names what differs, and shows the paths that no example took."""

import copy
import dataclasses
import inspect
import threading

import numpy as np
import pytest
from frameworks_for_function import plain

from converter import StagingError, convert, do_not_convert, function, verify
from converter.runtime.core.session import state


@do_not_convert
def is_compiled():
    """Lets a test make the two runs differ."""
    return state.is_compiling


def sign(x):
    if x > 0:
        return x * 0 + 1
    elif x < 0:
        return x * 0 - 1
    while x > 1:
        x = x / 2
    return x


def untaken(report, original):
    lines, first = inspect.getsourcelines(original)
    return [(lines[path.line - first].strip(), path.description) for path in report.untaken]


def test_it_shows_the_staged_paths_that_no_example_took(xp):
    report = verify(sign, [(xp.array(2),), (xp.array(-2),)])
    assert untaken(report, sign) == [
        ("elif x < 0:", "no example makes this test false"),
        ("while x > 1:", "no example runs the body of this loop"),
    ]
    assert report.text.startswith("`sign` agrees with Python on 2 examples. 2 staged paths were")
    lines = report.text.splitlines()
    below = lines[next(i for i, line in enumerate(lines) if "elif x < 0" in line) + 1]
    assert below.endswith("|     ^ not taken: no example makes this test false")


def test_paths_that_stay_python_are_not_asked_for_and_those_of_callees_are(on_jax):
    @function
    def magnitude(x):
        return x if x > 0 else -x

    def scaled(x, twice):
        if twice:
            x = x * 2
        return magnitude(x)

    report = verify(scaled, [(on_jax.array(1), True)])
    assert untaken(report, magnitude) == [
        ("return x if x > 0 else -x", "no example makes this test false")
    ]
    report = verify(scaled, [(on_jax.array(1), True), (on_jax.array(-1), True)])
    assert not report.untaken and report.text.endswith("Every staged path was taken.")


def test_handlers_cases_and_shared_errors_are_reported(on_jax):
    def pick(i):
        try:
            value = [10, 20, 30][i]
        except IndexError:
            value = -1
        match value:
            case 10:
                return 1
            case 20:
                raise KeyError("twenty")
            case -1:
                return 2
        return 0

    report = verify(pick, [(on_jax.array(i, "int32"),) for i in range(3)])
    assert untaken(report, pick) == [
        ("except IndexError:", "no example raises an error that this handles"),
        ("case -1:", "no example matches this case"),
    ]
    assert "On examples[1] both raise KeyError." in report.text


def test_a_path_under_the_functions_own_vmap_is_not_taken_for_granted(on_jax):
    magnitude = convert(lambda x: x if x > 0 else -x)
    report = verify(lambda xs: on_jax.jax.vmap(magnitude)(xs), [(on_jax.array([1, 2]),)])
    assert "cannot be seen" in report.untaken[0].description


def test_a_difference_names_the_function_the_example_the_part_and_both_values(xp):
    bump = xp.array([0, 0.5])

    def drifting(x):
        return x, {"loss": x + bump * x if is_compiled() else x}

    with pytest.raises(AssertionError) as failure:
        verify(drifting, [(xp.array([1, 0]),), (xp.array([1, 2]),)])
    assert str(failure.value).partition(", ")[2].splitlines() == [
        "`drifting` differs from Python on examples[1], in `result[1]['loss'][1]`.",
        "  call:     drifting(float32[2])",
        "  eager:    2.0",
        "  compiled: 3.0",
        "1 of 2 elements differ by more than rtol=0.0001 and atol=1e-05 allow.",
    ]


@pytest.mark.parametrize(
    ("eager", "compiled", "message"),
    [
        (lambda x: x, lambda x: x[:1], "The shapes differ"),
        (lambda x: x, lambda x: x.astype("float16"), "The dtypes differ"),
        (lambda x: [x], lambda x: (x,), r"compiled: tuple\(float32"),
        (lambda x: [x], lambda x: [x, x], r"Only the compiled call has `result\[1\]`"),
        (lambda x: "done", lambda x: None, "eager:    'done'\n  compiled: None"),
        (lambda x: x, lambda x: x * np.nan, "compiled: nan"),
        (lambda x: 10**6, lambda x: 10**6 + 1, "compiled: 1000001"),
        (lambda x: x, lambda x: {}[0], "compiled: raised KeyError: 0"),
        (lambda x: [][0], lambda x: x, "eager:    raised IndexError"),
        (lambda x: [][0], lambda x: {}[0], "compiled: raised KeyError"),
    ],
)
def test_kinds_of_difference(on_jax, eager, compiled, message):
    with pytest.raises(AssertionError, match=message):
        verify(lambda x: (compiled if is_compiled() else eager)(x), [(on_jax.array([1, 2]),)])


def test_tolerances_suit_the_dtype_and_can_be_set(on_jax):
    def off(x):
        return x * 1.004 if is_compiled() else x

    verify(off, [(on_jax.array([1, np.nan, np.inf], "float16"),)])
    with pytest.raises(AssertionError):
        verify(off, [(on_jax.array([1]),)])
    verify(off, [(on_jax.array([1]),)], rtol=0.01)
    verify(off, [(on_jax.array([1]),)], atol=0.01)


@dataclasses.dataclass
class Counter:
    total: object

    def add(self, x):
        if x > 0:
            self.total = self.total + x
        return self.total


def test_writes_are_compared_and_undone(xp):
    given, outer = Counter(xp.array(1)), Counter(xp.array(1))
    examples = [(given, xp.array(2)), (given, xp.array(-2))]
    assert not verify(lambda counter, x: counter.add(x) + outer.add(x), examples).untaken
    assert plain(given.total) == plain(outer.total) == 1

    def add_to_argument(counter, x):
        counter.add(x * (2 if is_compiled() else 1))

    with pytest.raises(AssertionError, match="in `counter.total`"):
        verify(add_to_argument, examples)
    with pytest.raises(AssertionError, match="in `outer.total`"):
        verify(lambda _, x: add_to_argument(outer, x), examples)
    assert plain(given.total) == plain(outer.total) == 1


def test_item_writes_on_immutable_arrays_are_compared_with_the_converted_function(on_jax):
    def clear_first(x):
        x[0] = 0
        return x

    assert "raise" not in verify(clear_first, [(on_jax.array([1, 2]),)]).text


def test_a_torch_module_and_its_arguments_are_left_as_they_were(on_torch):
    torch = on_torch.torch

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = torch.nn.BatchNorm1d(2)

        def forward(self, x):
            x += 1
            return self.norm(x) if x.sum() > 0 else x

    net, x = Net(), torch.tensor([[1.0, 2.0], [3.0, 5.0]])
    before = copy.deepcopy((net.state_dict(), x))
    assert len(verify(net, [(x,)], gradients=True).untaken) == 1
    torch.testing.assert_close((net.state_dict(), x), before, rtol=0, atol=0)
    assert net.norm.weight.grad is None
    weight = net.norm.weight
    with pytest.raises(AssertionError, match="in the gradient of `weight"):
        verify(lambda x: x * (weight.detach() if is_compiled() else weight), [(x,)], gradients=True)


def test_gradients_are_compared_on_request(xp):
    stop = {"Jax": lambda x: xp.jax.lax.stop_gradient(x), "Torch": lambda x: x.detach()}.get(
        type(xp).__name__, lambda x: xp.tf.stop_gradient(x)
    )

    def product(pair, power):
        x, y = pair["x"], pair["y"]
        return x * (stop(y) if is_compiled() and power == 3 else y) ** power

    pair = {"x": xp.array([1, 2]), "y": xp.array([3, 4])}
    verify(product, [(pair, 2)], gradients=True)
    verify(product, [(pair, 3)])
    with pytest.raises(AssertionError, match=r"in the gradient of `pair\['y'\]\[0\]`"):
        verify(product, [(pair, 3)], gradients=True)


def test_it_takes_a_function_that_is_already_converted_with_its_options(on_jax):
    examples = [(on_jax.array(value),) for value in (1, -1, 0)]
    for wrap in (convert, function, lambda f: on_jax.jax.jit(convert(f))):
        assert len(verify(wrap(sign), examples).untaken) == 1
    with pytest.raises(StagingError, match="recursive=False"):
        verify(function(lambda x: sign(x), recursive=False), examples)


def test_what_would_verify_nothing_is_refused(on_jax):
    x = on_jax.array(1)
    for examples, options, message in [
        ([], {}, "`examples` is empty"),
        ([x], {}, r"write \[\(x,\), \(y,\)\]"),
        ([(x, x)], {}, r"examples\[0\] does not fit `sign`"),
        ([(1.0,)], {}, 'pass `framework="jax"`'),
        ([(x,)], {"rtol": -1}, "`rtol` takes a number"),
        ([([x, threading.Lock()],)], {}, r"cannot copy examples\[0\]"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            verify(sign, examples, **options)


def test_each_example_runs_three_times(on_jax, capsys):
    verify(lambda x: print("run") or (x if x > 0 else -x), [(on_jax.array(1),)])
    assert capsys.readouterr().out == "run\n" * 3


def test_the_compiled_error_may_be_of_a_subclass(on_jax):
    def failing(x):
        raise KeyError if is_compiled() else LookupError

    assert "both raise" in verify(failing, [(on_jax.array(1),)]).text


def test_the_gradient_of_a_tensorflow_variable_is_compared(on_tensorflow):
    tf = on_tensorflow.tf
    weight, examples = tf.Variable(2.0), [(tf.ones(2),)]
    verify(lambda x: x * weight, examples, gradients=True)
    with pytest.raises(AssertionError, match="in the gradient of `weight"):
        verify(
            lambda x: x * (tf.stop_gradient(weight) if is_compiled() else weight),
            examples,
            gradients=True,
        )


@pytest.mark.parametrize(
    "original",
    [lambda n: sum(i for i in range(int(n))), lambda n: sum([i * n for i in (1, 2) if i < n])],
)
def test_a_staged_comprehension_with_no_element_is_reported(on_jax, original):
    [path] = verify(original, [(on_jax.array(0),)], capacity=4).untaken
    assert path.description == "no example gives this an element"
    assert not verify(original, [(on_jax.array(0),), (on_jax.array(2),)], capacity=4).untaken
