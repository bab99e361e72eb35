"""Newton's method, written with a plain `while` and `if`, compiled by `jax.jit`."""

import math

import jax

from converter import convert, to_code


def newton_sqrt(a):
    if a < 0:
        a = -a
    x, steps = 1.0, 0
    while abs(x * x - a) > 1e-6 * a:
        x = (x + a / x) / 2
        steps += 1
    return x, steps


def main():
    print(to_code(newton_sqrt))
    compiled = jax.jit(convert(newton_sqrt)).lower(1.0).compile()
    for a in (1.0, 2.0, -9.0, 1e6):
        (root, steps), (expected, expected_steps) = compiled(a), newton_sqrt(a)
        print(
            f"a = {a:<9g} jitted: {root:<8.6g} in {steps:2} steps"
            f"    Python: {expected:<8.6g} in {expected_steps:2} steps"
        )
        if not math.isclose(root, expected, rel_tol=1e-6) or steps != expected_steps:
            raise SystemExit("The results differ.")


if __name__ == "__main__":
    main()
