"""`assert` and `raise` on traced values. PYTEST_DONT_REWRITE: these are a user's asserts."""

from staging_cases import fails_at_run_time, on_every_target
from targets import Compiled

from converter import set_loop_options


@fails_at_run_time(r"must be positive \(.*test_checks.py, line 11", good=[4.0], bad=-1.0)
def test_assert(xp, x):
    assert x > 0, "must be positive"
    return xp.sqrt(x)


@fails_at_run_time("ValueError: too large", good=[(1.0, 2), (500.0, 0)], bad=(30.0, 3))
def test_raise_in_a_callee_fires_only_when_reached(xp, x, n):
    def doubled(v):
        if v > 100:
            raise ValueError("too large")
        return v * 2

    for _ in range(n):
        x = doubled(x)
    return x


@fails_at_run_time("RuntimeError: no convergence", good=[4.0, 0.5], bad=1e6)
def test_raise_after_a_loop_that_returns(xp, x):
    for _ in range(5):
        if x < 1:
            return x
        x = x / 2
    raise RuntimeError("no convergence")


@fails_at_run_time("unused", good=[1.0, -1.0], bad=20.0)
def test_assert_in_a_branch_without_results(xp, x):
    if x > 0:
        assert x < 10, "unused"
    return x


@fails_at_run_time("maximum_iterations=3", good=[8.0, 0.5], bad=9.0)
def test_reaching_the_bound(xp, x):
    while x > 1:
        set_loop_options(maximum_iterations=3)
        x = x / 2
    return x


@fails_at_run_time("`last` is assigned only inside this loop", good=[2], bad=0)
def test_reading_what_only_the_loop_assigns(xp, n):
    for i in range(n):
        last = i
    return last


@fails_at_run_time("TypeError.*`last` is None", good=[2], bad=0)
def test_using_none_after_no_iterations(xp, n):
    last = None
    for i in range(n):
        last = i
    return last + 1


@fails_at_run_time("IndexError", good=[1, -2], bad=2)
def test_traced_index_outside_a_list(xp, i):
    return [4.0, 5.0][i]


@on_every_target()
def test_checks_can_be_left_out(target):
    def program(xp, x):
        assert x > 0
        if x < -5:
            raise ValueError
        return x * 2

    assert Compiled(target, program, (1.0,), checks=False)(-10.0) == -20.0
