"""What it costs to import the converter and to convert."""

import calendar
import configparser
import fractions
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path
from types import FunctionType

from measuring import load, row, seconds, tool


def timed(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def library_functions():
    for module in (calendar, configparser, fractions, shlex):
        for value in vars(module).values():
            for member in vars(value).values() if isinstance(value, type) else [value]:
                if isinstance(member, FunctionType):
                    if member.__code__.co_filename == module.__file__:
                        yield member


def conversion_time():
    tools = {name: tool(name) for name in ("converter", "malt", "autograph")}
    for convert in tools.values():
        convert(timed)
    spent = []
    for function in {f.__code__: f for f in library_functions()}.values():
        try:
            peers = [timed(tools[name], function) for name in ("malt", "autograph")]
        except Exception:  # Only what all three convert is compared.
            continue
        spent.append([timed(tools["converter"], function), *peers])
    ours, *theirs = (statistics.mean(column) for column in zip(*spent, strict=True))
    for name, peer in zip(("malt", "AutoGraph"), theirs, strict=True):
        detail = f"{ours * 1e3:.1f} against {peer * 1e3:.0f} ms, {len(spent)} functions"
        print(f"| Conversion, times faster than {name} | {peer / ours:.3g}x | {detail} |")


SHAPES = {
    "branches": (100, "    if x > {0}:\n        x -= 1"),
    "elif arms": (30, "    elif x == {0}:\n        x = -{0}"),
    "returns": (30, "    if x == {0}:\n        return -{0}"),
}


def growth(folder):
    convert, serial = tool("converter"), iter(range(1000))

    def function_of(size, part):
        path = Path(folder, f"growth_{next(serial)}.py")
        parts = "\n".join(map(part.format, range(size)))
        path.write_text(f"def f(x):\n    if x < 0:\n        x = 0\n{parts}\n    return x\n")
        return load(path).f

    def duration(size, part):
        return min(timed(convert, function_of(size, part)) for _ in range(5))

    def memory(size, part):
        function = function_of(size, part)
        tracemalloc.start()
        convert(function)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    for label, cost in (("Conversion time", duration), ("Peak memory", memory)):
        ratios = {name: cost(n * 10, part) / cost(n, part) for name, (n, part) in SHAPES.items()}
        row(f"{label} at ten times the source", ratios)


CLOSURE = """
def make(limit):
    def clipped_sum(values):
        total = 0
        for value in values:
            if value > limit:
                break
            total += abs(value)
        return total
    return clipped_sum
"""


def closures(folder):
    convert, firsts = tool("converter"), []
    for number in range(9):
        path = Path(folder, f"closure_{number}.py")
        path.write_text(CLOSURE)
        make = load(path).make
        firsts.append(timed(convert, make(0)))
    again = seconds(lambda: convert(make(1)))
    row("A new closure, times faster than the first", {"": statistics.median(firsts) / again})


def import_time(folder):
    # As after an installation, the bytecode is cached: the first of the runs writes it.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}

    def best(statement):
        script = (
            f"import time; t = time.process_time(); {statement}; print(time.process_time() - t)"
        )
        command = [sys.executable, "-Pc", script]
        return min(float(subprocess.check_output(command, env=environment)) for _ in range(9))

    malt = best("import importlib.util, malt")
    for statement in ("import converter", "from converter import convert"):
        ours = best(statement)
        detail = f"{ours * 1e3:.0f} against {malt * 1e3:.0f} ms"
        print(f"| `{statement}` over `import malt` | {ours / malt:.2g}x | {detail} |")


if __name__ == "__main__":
    tool("converter")(import_time)
    with tempfile.TemporaryDirectory() as scratch:
        growth(scratch)
        closures(scratch)
        import_time(scratch)
    conversion_time()  # Last, because TensorFlow's objects slow the garbage collector.
