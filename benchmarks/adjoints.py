"""`grad` and `vmap` of NumPy loops that write into arrays, over the function itself."""

import re
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
from fitted_models import MODELS
from measuring import ratio, row

from converter import convert

jax.config.update("jax_enable_x64", True)
PARAMETERS, LANES = np.array([0.9, 0.7]), 64


def over(run, args, baseline, own):
    pairs = (run, jax.device_put(args)), (baseline, jax.device_put(own))
    calls = (lambda f=f, x=x: f(*x).block_until_ready() for f, x in pairs)
    return ratio(*calls, rounds=5, clock=time.perf_counter)


def ratios_at(work):
    gradients, batches, step = {}, {}, 1e-6 * np.array([1.0, 2.0])
    members = PARAMETERS * np.linspace(0.9, 1, LANES)[:, None]
    for model, data_for in MODELS.items():
        staged, data = convert(model, numpy=True), data_for(work)
        value, gradient = jax.jit(staged), jax.jit(jax.grad(staged))
        batch, args = jax.jit(jax.vmap(staged, (0, None))), (PARAMETERS, data)
        slope = (value(PARAMETERS + step, data) - value(PARAMETERS - step, data)) / 2
        np.testing.assert_allclose(gradient(*args) @ step, slope, rtol=1e-4)
        np.testing.assert_allclose(batch(members, data)[-1], value(*args), rtol=1e-9)
        gradients[model.__name__] = over(gradient, args, value, args)
        batches[model.__name__] = over(batch, (members, data), value, args) / LANES
    return gradients, batches


def decay(x, steps):
    for _ in range(steps):
        x = x - 1e-6 * x * x
    return x.sum()


def kilobytes(label):
    """Not `getrusage`, whose peak a process inherits."""
    return int(re.search(rf"{label}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def peak_megabytes(steps):
    """What one gradient adds to the peak of this process. Its whole tape has 8 kB a step."""
    gradient, x = jax.jit(jax.grad(convert(decay, numpy=True))), np.ones(1000)
    gradient(x, 1).block_until_ready()
    before = kilobytes("VmRSS")
    gradient(x, steps).block_until_ready()
    return (kilobytes("VmHWM") - before) / 1024


def main():
    for work, words in (1, ""), (10, ", at ten times the work"):
        gradients, batches = ratios_at(work)
        row(f"A gradient over the function{words}", gradients)
        row(f"A batch of {LANES} over {LANES} calls{words}", batches)
    if sys.platform != "linux":
        return
    peaks = {
        steps: float(subprocess.check_output([sys.executable, __file__, str(steps)]))
        for steps in (10**3, 10**4, 10**5, 10**6)
    }
    parts = ", ".join(f"{steps:,} steps {peak:.0f} MiB" for steps, peak in peaks.items())
    print(f"| A gradient's peak memory, at 8 kB a step | {max(peaks.values()):.0f} MiB | {parts} |")


if __name__ == "__main__":
    print(peak_megabytes(int(sys.argv[1]))) if sys.argv[1:] else main()
