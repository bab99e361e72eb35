"""Reads and writes `tests/slow.txt`. A test that it does not name is quick.

A line names a test function, which is then slow. After it, apart by tabs, come those of its cases
that stay quick.
"""

import functools
from pathlib import Path

PATH = Path(__file__).parent.parent / "slow.txt"


def _parts(test):
    function, bracket, case = test.partition("[")
    return function.removeprefix("tests/"), bracket + case


@functools.cache
def quick_cases():
    rows = [line.split("\t") for line in PATH.read_text("utf-8").splitlines()]
    return {function: cases for function, *cases in rows}


def is_slow(test):
    function, case = _parts(test)
    return function in quick_cases() and case not in quick_cases()[function]


def write(quick, slow):
    rows = {function: [function] for function, _ in map(_parts, sorted(slow))}
    for function, case in map(_parts, sorted(quick)):
        rows.get(function, []).append(case)
    PATH.write_text("".join("\t".join(row) + "\n" for row in rows.values()), "utf-8")
