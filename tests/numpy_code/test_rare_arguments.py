"""Arguments that a call seldom gets."""

import pytest

from converter import function

np = pytest.importorskip("numpy")
pytest.importorskip("jax")
compiled = function(framework="jax")


@pytest.mark.parametrize("name", ["conj", "conjugate"])
def test_a_conjugate_is_written_out_only_on_the_path_that_is_taken(name):
    def written(x):
        out = np.zeros(2, complex)
        if x[0] > 0:
            getattr(np.array([1j, 2]), name)(out)
        return out

    for x in (np.ones(1), -np.ones(1)):
        np.testing.assert_array_equal(compiled(written)(x), written(x))


def test_a_real_array_is_its_own_conjugate_unless_it_is_written_out():
    def written(x):
        constant, out = np.ones(2), np.zeros(2)
        constant.conj(None)[0] = x[0]
        return constant, x.conj(None) is x, x.conj(out) is out, out

    np.testing.assert_equal(compiled(written)(np.full(2, 3.0)), written(np.full(2, 3.0)))


def test_a_bool_is_a_width(capsys):
    compiled(lambda x: print("%*.*f" % (True, True, x[0])))(np.ones(1))  # noqa: UP031
    assert capsys.readouterr().out == "1.0\n"
