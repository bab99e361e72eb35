"""Runs every test under coverage, and lists as slow those that add least for their time.

It is also the pytest plugin that measures. The measures stay in a folder, and
`python tests/support/choose_slow.py FOLDER` chooses again from them.
"""

import collections
import heapq
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import coverage
import pytest
import slow_list

ROOT = Path(__file__).resolve().parents[2]
#: Processor seconds under coverage, for both cores together.
BUDGET = 330
#: A test that takes less stays quick, whether or not it reaches a new line.
CHEAP = 0.05
#: Their work is in another process, where it is not measured.
ALWAYS = "test_the_readme_runs_on_kernels", "test_the_demo"
_seconds = {}


def _processor_seconds():
    return sum(os.times()[:4])


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop():
    if not (worker := os.environ.get("PYTEST_XDIST_WORKER")):
        return (yield)
    folder = Path(os.environ["MEASURES"])
    sources = [f"{ROOT}/{name}/*" for name in ("converter", "pyct", "transformers")]
    measure = coverage.Coverage(folder / f"{worker}.lines", include=sources, config_file=False)
    with measure.collect():
        result = yield
    measure.save()
    (folder / f"{worker}.json").write_text(json.dumps(_seconds))
    return result


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    coverage.Coverage.current().switch_context(item.nodeid)
    start = _processor_seconds()
    try:
        return (yield)
    finally:
        _seconds[item.nodeid] = _processor_seconds() - start


def measures_in(folder):
    """For each test: its seconds, and the numbers of the lines that it runs."""
    seconds, lines, numbers = {}, collections.defaultdict(set), {}
    for path in folder.glob("*.json"):
        seconds |= json.loads(path.read_text())
        (data := coverage.CoverageData(path.with_suffix(".lines"))).read()
        for file in data.measured_files():
            for line, tests in data.contexts_by_lineno(file).items():
                number = numbers.setdefault((file, line), len(numbers))
                for test in tests:
                    lines[test].add(number)
    return seconds, lines


def chosen(seconds, lines):
    """The cheap tests, the cheapest of each file, and then the most new lines for a second."""
    by_cost = sorted(seconds, key=seconds.get, reverse=True)
    quick = {test for test in seconds if seconds[test] < CHEAP or test.endswith(ALWAYS)}
    quick |= set({test.partition("::")[0]: test for test in by_cost}.values())
    reached, spent = set().union(*map(lines.__getitem__, quick)), sum(map(seconds.get, quick))

    def rank(test):
        return -len(lines[test] - reached) / seconds[test], seconds[test], test

    waiting = sorted(map(rank, seconds.keys() - quick))
    while waiting:
        now = rank(test := heapq.heappop(waiting)[-1])
        if waiting and now > waiting[0]:  # Others have reached some of its lines since.
            heapq.heappush(waiting, now)
        elif spent + seconds[test] <= BUDGET:
            quick.add(test)
            reached |= lines[test]
            spent += seconds[test]
    return quick, len(reached)


def main():
    folder = Path(sys.argv[1] if sys.argv[1:] else tempfile.mkdtemp())
    if not any(folder.glob("*.json")):
        command = [Path(sys.executable).with_name("pytest"), "-q", "-n2", "--dist=loadfile"]
        settings = {**os.environ, "MEASURES": str(folder), "PYTHONPATH": str(Path(__file__).parent)}
        subprocess.run([*command, "-p", "choose_slow"], cwd=ROOT, env=settings, check=True)
    seconds, lines = measures_in(folder)
    quick, reached = chosen(seconds, lines)
    slow_list.write(quick, seconds.keys() - quick)
    share = reached / len(set().union(*lines.values()))
    print(f"{len(quick)} of {len(seconds)} tests are quick. They run {share:.1%} of the lines that")
    print(f"all do. The measures are in {folder}.")


if __name__ == "__main__":
    main()
