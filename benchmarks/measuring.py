"""What the benchmarks share. Every figure is a ratio of two things timed in turn."""

import importlib.util
import statistics
import sys
import time


def seconds(call, clock=time.process_time, at_least=0.03):
    calls, start = 0, clock()
    while (spent := clock() - start) < at_least:
        for _ in range(calls or 1):  # Doubling keeps the clock out of the figure.
            call()
        calls += calls or 1
    return spent / calls


def ratio(call, baseline, rounds=9, clock=time.process_time):
    call(), baseline()
    return statistics.median(seconds(call, clock) / seconds(baseline, clock) for _ in range(rounds))


def row(measure, ratios, suffix="x"):
    """One line of the table: the geometric mean, then each part."""
    parts = ", ".join(f"{name} {value:.3g}" for name, value in ratios.items())
    mean = statistics.geometric_mean(ratios.values())
    print(f"| {measure} | {mean:.3g}{suffix} | {parts if len(ratios) > 1 else ''} |", flush=True)


def tool(name):
    if name == "converter":
        return importlib.import_module("converter").convert
    if name == "malt":
        return importlib.import_module("malt").to_graph
    return importlib.import_module("tensorflow").autograph.to_graph


def load(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
