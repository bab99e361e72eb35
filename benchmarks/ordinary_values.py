"""Converted code over plain Python, on ordinary values: `ordinary_values.py TOOL [MODULE...]`."""

import functools
import importlib
import sys

import numpy as np
from measuring import ratio, row, tool


def digit_sums(limit):
    total = 0
    while limit > 0:
        n = limit
        while n > 0:
            total += n % 10
            n //= 10
        limit -= 1
    return total


def choose(n, k):
    if k == 0 or k == n:
        return 1
    return choose(n - 1, k - 1) + choose(n - 1, k)


def index_words(lines):
    index = {}
    for number, line in enumerate(lines):
        for word in line.split():
            if len(word) > 2 and not word.isupper():
                index.setdefault(word.lower(), []).append(number)
    return index


def sieve(limit):
    is_prime = [True] * limit
    for n in range(2, limit):
        if is_prime[n]:
            for multiple in range(n * n, limit, n):
                is_prime[multiple] = False
    return sum(is_prime) - 2


class Thermostat:
    def __init__(self):
        self.is_on = False

    def switches(self, temperature):
        wanted = temperature < (22 if self.is_on else 18)
        changed, self.is_on = wanted != self.is_on, wanted
        return changed


def count_switches(temperatures):
    thermostat, count = Thermostat(), 0
    for temperature in temperatures:
        if thermostat.switches(temperature):
            count += 1
    return count


def jacobi(matrix):
    x, diagonal = np.zeros(len(matrix)), np.diag(matrix)
    for _ in range(50):
        residual = 1 - matrix @ x
        if np.linalg.norm(residual) < 1e-12:
            break
        x = x + residual / diagonal
    return float(x[0])


WORK = {
    "loops": (digit_sums, 200),
    "recursion": (choose, 10, 4),
    "strings": (index_words, ["It is a FAR better thing that I do"] * 40),
    "items": (sieve, 1000),
    "methods": (count_switches, [15 + n * 7 % 11 for n in range(200)]),
    "NumPy": (jacobi, np.eye(16) * 4 + 0.2),
}


def main(name, *modules):
    for module in modules:
        importlib.import_module(module)
    ratios = {}
    for label, (function, *arguments) in WORK.items():
        calls = [functools.partial(f, *arguments) for f in (tool(name)(function), function)]
        if calls[0]() != calls[1]():
            raise SystemExit(f"{name} changes the result of {function.__name__}")
        ratios[label] = ratio(*calls)
    loaded = f", with {', '.join(modules)} imported" if modules else ""
    row(f"Run time over plain Python: {name}{loaded}", ratios)


if __name__ == "__main__":
    main(*sys.argv[1:])
