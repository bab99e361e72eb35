"""The README's job in plain Python, Numba and converter. The first two use finite differences."""

import statistics
import time
from pathlib import Path

import jax
import numba
import numpy as np
from measuring import load, seconds

from converter import convert, function

jax.config.update("jax_enable_x64", True)
job = load(Path(__file__).parent.parent / "examples" / "calibration.py")
guess, truth, data = job.problem()


def once(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def measure(model, objective=None):
    """Seconds: for a run, for the fit, and for the objective's first call."""
    has_gradient = objective is not None
    objective = objective or (lambda x, *data: np.mean((model(x, *data[:2]) - data[2]) ** 2))

    def fit():
        found = job.fit(objective, guess, data, jac=has_gradient)
        np.testing.assert_allclose(found.x, truth, atol=0.02)

    def run():
        return model(truth, *data[:2])

    first = once(lambda: jax.block_until_ready(objective(guess, *data)))
    np.testing.assert_allclose(run(), data[2], rtol=1e-9)
    runs = [seconds(run, time.perf_counter) for _ in range(9)]
    return statistics.median(runs), seconds(fit, time.perf_counter, at_least=3), first


def main():
    with_gradient = jax.jit(jax.value_and_grad(convert(job.misfit, numpy=True)))
    tools = {
        "Plain Python": (job.flow_of,),
        "Numba": (numba.njit(job.flow_of),),
        "converter": (function(job.flow_of, framework="jax"), with_gradient),
    }
    for name, callables in tools.items():
        run, fit, first = measure(*callables)
        parts = f"One run {1000 * run:.3g} ms, the fit's first call {first:.2g} s"
        print(f"| Fitting the river model: {name} | {fit:.3g} s | {parts} |", flush=True)


if __name__ == "__main__":
    main()
