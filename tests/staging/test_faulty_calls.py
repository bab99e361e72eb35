"""What Python or NumPy refuses is refused on traced values too, and their odd forms work."""

# ruff: noqa: F501, F507, UP031

import itertools
import math

import pytest

np = pytest.importorskip("numpy")
pytest.importorskip("jax")

from converter import StagingError, function  # noqa: E402

X = np.array([-1.0, 2.0, 3.0])


def deletes_from_a_tuple(x):
    kept = tuple([item for item in x if item > 0])
    del kept[0]


FAULTY = {
    "too many to format": lambda x: print("%f" % (x[0], x[1])),
    "too few to format": lambda x: print("%f %f" % (x[0],)),
    "half a field": lambda x: print("%f %" % (x[0],)),
    "no field": lambda x: print("text" % x[0].item()),
    "an option of print": lambda x: print(x[0], flushed=True),
    "del": deletes_from_a_tuple,
    "append": lambda x: tuple([item for item in x if item > 0]).append(1.0),
    "add": lambda x: frozenset(x).add(1.0),
    "opposite infinities": lambda x: math.fsum([x[0] * np.inf, x[1] * np.inf]),
    "a large sum": lambda x: math.fsum([x[1] * 8e307, x[1] * 8e307]),
    "ldexp": lambda x: math.ldexp(x[2], 1023),
    "a tolerance": lambda x: math.isclose(x[0], x[1], rel_tol=-1),
    "a traced tolerance": lambda x: math.isclose(x[1], x[1], abs_tol=x[0]),
    "a short iterator": lambda x: np.fromiter((item for item in x), float, 5),
    "nothing to vectorize": lambda x: np.vectorize(abs)(x[:0]),
}


@pytest.mark.parametrize("name", FAULTY)
def test_the_error_is_pythons(name):
    with pytest.raises(Exception) as expected:
        FAULTY[name](X)
    with pytest.raises(expected.type) as found:
        function(FAULTY[name], framework="jax")(X)
    assert not isinstance(found.value, StagingError)


def test_fsum_meets_an_overflow_and_special_values_in_order():
    def outcome(fsum, values):
        try:
            return repr(fsum(np.array(values)))
        except (OverflowError, ValueError) as error:
            return type(error)

    compiled = function(lambda x: math.fsum(x), framework="jax")
    for values in itertools.product([1.0, 1e308, -1e308, np.inf, -np.inf, np.nan], repeat=4):
        assert outcome(compiled, values) == outcome(math.fsum, values), values


def test_a_width_among_the_values_of_a_format(capsys):
    def show(x):
        print("%*d|%*.*f|%.*f|" % (3, 4, -7, 2, x[0], 0, x[1]))

    show(X)
    expected = capsys.readouterr().out
    function(show, framework="jax")(X)
    assert capsys.readouterr().out == expected


def test_any_true_keepdims_keeps_the_axes():
    def middles(x):
        return np.median(x, keepdims=1), np.quantile(x, 0.5, keepdims=np.True_)

    assert [each.shape for each in function(middles, framework="jax")(X)] == [(1,), (1,)]


def test_several_results_of_a_vectorized_function_are_refused():
    with pytest.raises(StagingError, match="one number"):
        function(lambda x: np.vectorize(abs, [float, float])(x), framework="jax")(X)
