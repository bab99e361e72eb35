"""Runs every benchmark, each in a process of its own, and prints one Markdown table."""

import os
import platform
import subprocess
import sys
from importlib.metadata import packages_distributions, version
from pathlib import Path

BENCHMARKS = [
    "calibrating.py",
    "staged_jax.py",
    "staged_loops.py",
    "many_lengths.py",
    "graph_searches.py",
    "loop_gradients.py",
    "adjoints.py",
    "staged_torch.py",
    "staged_tensorflow.py",
    "cached_calls.py",
    "ordinary_values.py converter",
    "ordinary_values.py converter jax torch tensorflow",
    "ordinary_values.py malt",
    "ordinary_values.py autograph",
    "converting.py",
    "tracing_time.py",
    "generating_torch.py",  # It downloads a model, so it comes last.
]


def main():
    distributions = packages_distributions()
    names = [distributions[module][0] for module in ("jax", "torch", "tensorflow", "malt")]
    versions = ", ".join(f"{name} {version(name)}" for name in names)
    print(
        f"Python {platform.python_version()}, {versions}; "
        f"{os.cpu_count()} {platform.machine()} cores"
    )
    print("\n| Measure | Ratio | Parts |\n|---|---|---|", flush=True)
    environment = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3", "JAX_PLATFORMS": "cpu"}
    for benchmark in BENCHMARKS:
        command = [sys.executable, *benchmark.split()]
        done = subprocess.run(
            command, cwd=Path(__file__).parent, env=environment, stderr=subprocess.PIPE, text=True
        )
        if done.returncode:
            raise SystemExit(f"{benchmark} failed:\n{done.stderr}")


if __name__ == "__main__":
    main()
