"""pandas's values under `framework=`, against the same function on pandas."""

import numpy as np
import pytest

from converter import StagingError, convert, function

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.usefixtures("on_jax")
jit = function(framework="jax")
VALUES = [1.0, np.nan, -3.0, 4.0]


def as_values(s):
    total = 0
    for value in s:
        total += value if value == value else 0
    return (
        total,
        len(s),
        s.iloc[-1],
        s.values[0],
        np.asarray(s)[2],
        np.diff(s),
        np.where(s > 0, s, 0),
    )


def reduced(s):
    return s.sum(), np.mean(s), s.std(), np.std(s), np.max(s), (s > 0).sum(), np.median(s)


def itemwise(s):
    return np.ones(4) - s * 2, np.abs(s) > s, s if s.iloc[0] > 0 else -s, isinstance(s, pd.Series)


def other_operations(s):
    reductions = s.prod(), s.min(), s.var()
    values = s.to_numpy(), np.dot(s, s), np.interp(s, [0, 9], [1, 2])
    return *reductions, *values, s**2 / s, (s > 0) & ~(s > 2) | (s < -1)


@pytest.mark.parametrize("original", [as_values, reduced, itemwise, other_operations])
def test_results_are_those_of_pandas(original):
    compiled = jit(original)
    for sign, index in (1, [3, 2, 1, 0]), (-1, list("abcd")):
        s = pd.Series(VALUES, index, name="s") * sign
        for ours, theirs in zip(compiled(s), original(s), strict=True):
            assert type(ours) is type(theirs)
            if type(theirs) is pd.Series:
                pd.testing.assert_series_equal(ours, theirs)
            np.testing.assert_allclose(ours, theirs)
    assert compiled.trace_count == 1


def test_a_label_is_never_taken_for_a_position():
    item = jit(lambda s, i: s[i])
    assert item(pd.Series(VALUES), 2) == -3
    with pytest.raises(KeyError):
        item(pd.Series(VALUES), -1)
    with pytest.raises(StagingError, match="label"):
        item(pd.Series(VALUES, [3, 2, 1, 0]), 2)


def test_series_with_other_labels_are_aligned():
    outside = pd.Series([1, 2])
    add = jit(lambda s: s + outside)
    for index in (None, [1, 0], None):
        s = pd.Series([10, 20], index)
        pd.testing.assert_series_equal(add(s), s + outside)


@pytest.mark.parametrize(
    ("original", "name"),
    [
        (lambda s, _: s.rolling(2), "`.rolling`"),
        (lambda s, _: np.cumsum(s), "`cumsum`"),
        (lambda s, _: s // 0, "`//`"),
        (lambda s, _: pd.Series(s), "pandas's `Series`"),
        (lambda s, _: s.index[0], "a pandas Index"),
        (lambda s, _: pd.DataFrame({"a": s.values}).sum(), "`.sum`"),
        (lambda s, _: 1 in s, "searching"),
        (lambda _, table: table["a"], "`table`, a pandas DataFrame"),
    ],
)
def test_the_rest_is_refused_by_name(original, name):
    with pytest.raises(StagingError, match=f"(?i){name}"):
        jit(original)(pd.Series(VALUES), pd.DataFrame({"a": VALUES}))


def test_a_class_of_pandas_is_guarded_once_it_runs(monkeypatch):
    weights = [1.0, 2.0]

    def only_names(x):
        return x.to_numpy() if isinstance(x, pd.Series) else 2 * x

    def makes_one(x):
        return x * pd.Series(weights).mean()

    naming, making, x = jit(only_names), jit(makes_one), np.ones(2)
    assert (naming(x)[0], making(x)[0]) == (2, 1.5)
    weights[0] = 4.0
    assert making(x)[0] == 3
    monkeypatch.setattr(pd.Series, "mean", lambda self: 7.0)
    assert (naming(x)[0], making(x)[0]) == (2, 7)


def tabulated(s, x):
    doubled = 2 * x
    table = pd.DataFrame(np.vstack([x, doubled]).T, columns=("one", "two"), index=s.index)
    plain = pd.DataFrame({"x": doubled, "big": x > 1})
    doubled[0] = 100
    names = [name for name in plain if name in plain]
    return table, plain, table["two"] + s, pd.Series(x, name=names[1]) - plain.x


def test_series_and_frames_are_made_of_traced_arrays():
    compiled = jit(tabulated)
    for index in "abcd", "wxyz", "pq":
        given = pd.Series(VALUES[: len(index)], list(index)), np.arange(len(index)) / 2
        for ours, theirs in zip(compiled(*given), tabulated(*given), strict=True):
            kind = "frame" if theirs.ndim == 2 else "series"
            getattr(pd.testing, f"assert_{kind}_equal")(ours, theirs)
            ours.iloc[0] = ours.iloc[1]
        assert given[1][0] == 0


def test_a_frame_inside_a_bare_jit():
    def column(x):
        return np.array(pd.DataFrame({"x": x, "square": x**2})["square"])

    def writes(x):
        pd.Series(x).values[0] = 1

    jax, x = pytest.importorskip("jax"), np.arange(3.0)
    with jax.enable_x64():
        np.testing.assert_equal(np.asarray(jax.jit(convert(column, numpy=True))(x)), column(x))
        for run in writes, jax.jit(convert(writes, numpy=True)):
            with pytest.raises(ValueError, match="read-only"):
                run(x)


def test_the_default_index_is_not_taken_for_another():
    with pytest.raises(StagingError, match="default index"):
        jit(lambda s: s + pd.Series(s.values))(pd.Series(VALUES, [3, 2, 1, 0]))


def test_a_bare_jit_cannot_return_a_series():
    jax = pytest.importorskip("jax")
    with jax.enable_x64(), pytest.raises((StagingError, TypeError), match="Series"):
        jax.jit(convert(lambda x: pd.Series(x), numpy=True))(np.arange(3.0))
