"""A call of NumPy that is given nothing traced must not write on a path that is not taken."""

import pytest

np = pytest.importorskip("numpy")
pytest.importorskip("jax")

from converter import StagingError, function  # noqa: E402

ONES = np.ones(2)
WRITES = {
    "fix": lambda a: np.fix(ONES, a),
    "choose": lambda a: np.choose([0, 1], [ONES, ONES], a),
    "compress": lambda a: np.compress([True, True], ONES, 0, a),
    "isposinf": lambda a: np.isposinf(ONES, a),
    "nan_to_num": lambda a: np.nan_to_num(a, False),
    "nan_to_num by name": lambda a: np.nan_to_num(x=a, copy=False),
    "reduce": lambda a: np.add.reduce(np.eye(2), 0, None, a),
    "accumulate": lambda a: np.add.accumulate(ONES, 0, None, a),
    "reduceat": lambda a: np.add.reduceat(ONES, [0, 1], 0, None, a),
    "clip method": lambda a: a.clip(0, 1, a),
    "dot method": lambda a: np.eye(2).dot(ONES, a),
}


def under_a_test(write):
    def original(x):
        a = np.array([np.inf, 5.0])
        if x[0] > 0:
            write(a)
        return a

    return original, function(original, framework="jax")


@pytest.mark.parametrize("name", WRITES)
def test_an_output_that_is_given_by_position(name):
    original, compiled = under_a_test(WRITES[name])
    for x in -ONES, ONES:
        np.testing.assert_array_equal(compiled(x), original(x))


def test_an_input_that_may_be_overwritten():
    _, compiled = under_a_test(lambda a: np.median(a, overwrite_input=True))
    assert compiled(-ONES).tolist() == [np.inf, 5.0]


@pytest.mark.parametrize(
    "write",
    [
        lambda a: a.byteswap(True),
        lambda a: a.resize((1, 2), refcheck=False),
        lambda a: a.setfield(7, a.dtype),
        lambda a: a.setflags(write=False),
    ],
)
def test_a_change_that_is_not_staged_is_refused(write):
    with pytest.raises(StagingError):
        under_a_test(write)[1](-ONES)
