from staging_cases import stages


@stages(-2.0, 0.0, 3.0, 30.0)
def test_elif_chain(xp, x):
    if x < 0:
        y = -x
    elif x == 0:
        y = 7
    elif x < 10:
        y = x * 2
    else:
        y = x / 2
    return y


@stages(0, 4, 9, 11, 50)
def test_long_elif_chain_with_returns(xp, n):
    y = 0
    if n == 0:
        y = 5
    elif n == 1:
        y = 6
    elif n == 2:
        y = 7
    elif n == 3:
        y = 8
    elif n == 4:
        return n * 100
    elif n == 5:
        y = 10
    elif n == 6:
        y = 11
    elif n == 7:
        y = 12
    elif n < 10:
        y = n + 20
    elif n < 12:
        pass
    else:
        y = -n
    return y + 1


@stages(-2.0, 3.0, 19.0)
def test_early_returns(xp, x):
    if x < 0:
        return x * 0, 1
    scale = x + 1
    if scale > 10:
        return scale / 2, 2
    return scale, 3


@stages(-2.0, 3.0, 19.0)
def test_closure_defined_between_returns(xp, x):
    if x < 0:
        return x
    scale = x * 2

    def scaled(v):
        return v * scale if v > 4 else v

    if x > 10:
        return scaled(x)
    return scaled(x + 5)


@stages((0.0, 2.0), (3.0, 2.0), (3.0, 0.0))
def test_and_or_return_their_operand(xp, a, b):
    return a and b, a or b, not a, (a and b) or 9.0, (a or b) and 9.0


@stages(1, 2, 4, 5)
def test_chained_comparison(xp, n):
    return 10 if 1 < n * 1 <= 4 != n + 2 else 20


@stages(0, 3)
def test_truth_of_numbers(xp, n):
    if n:
        n = n + 10
    return n, bool(n)


@stages(-1.0, 1.0, 9.0)
def test_walrus_in_a_right_operand(xp, x):
    if x > 0 and (root := xp.sqrt(x)) > 2:
        return root
    return x


@stages(1, 2, 7)
def test_membership(xp, n):
    return (5 if n in (1, 3) else 6), n not in {2, 4}


@stages((0, 1.0), (2, 1.0), (2, -1.0), (9, 3.0))
def test_match(xp, op, x):
    match op:
        case 0:
            y = x + 1
        case 1 | 2 if x > 0:
            y = x * 5
        case 2:
            return x
        case _:
            y = -x
    return y


@stages((1, 2), (0, 3), (1, 0), (4, 4))
def test_match_on_a_tuple(xp, a, b):
    kept = -1
    match a, bool(b > 1):
        case (0, True):
            result = 10
        case (1 as kept, False):
            result = 20
        case (other, True) if other < 3:
            result = other
        case _:
            result = 30
    return result, kept


@stages([1.0, -2.0, 3.0], [-1.0, -2.0, -3.0])
def test_conditions_in_comprehensions_and_lambdas(xp, values):
    clip = lambda v: v if v > 0 else 0.0  # noqa: E731
    doubled = [2 * w for w in [v if v > 0 else -v for v in values]]
    return xp.stack(doubled), [clip(v) for v in values], sum(v for v in values if v > 0)


@stages(1.0, -1.0)
def test_return_through_with_and_finally(xp, x):
    class Counting:
        exits = 0

        def __enter__(self):
            pass

        def __exit__(self, *_):
            self.exits += 1

    counter = Counting()

    def inner():
        try:
            with counter:
                if x > 0:
                    return x
                counter.exits += 10
            y = x * 5
        except KeyError:
            y = 0.0
        else:
            counter.exits += 100
        finally:
            if x > -5:
                counter.exits += 1000
        return y

    return inner(), counter.exits


@stages(1.0, -1.0)
def test_error_caught_inside_the_branch(xp, x):
    if x > 0:
        try:
            x = x * {"a": 2}["b"]
        except KeyError:
            x = x * 3
    return x


@stages(5.0, 0.3)
def test_recursion_with_a_python_depth(xp, x):
    def halve(v, depth):
        if depth == 0 or v < 1:
            return v
        return halve(v / 2, depth - 1)

    return halve(x, 3)


@stages(1.0, -1.0)
def test_methods_with_super_and_private_names(xp, x):
    class Parent:
        def apply(self, v):
            return v + 1

    class Child(Parent):
        __scale = 3

        def apply(self, v):
            __extra: float = 0.0
            if v > 0:
                __extra: float = v * self.__scale
                v = super().apply(v)
            return v + __extra

    return Child().apply(x)


@stages(1.0, -1.0)
def test_a_name_that_is_never_read_may_differ(xp, x):
    if x > 0:
        label = "positive"
        y = x * len(label)
    else:
        label = None
        y = -x
    return y
