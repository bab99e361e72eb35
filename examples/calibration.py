"""Fits a rainfall-runoff model to a river's flow, with the gradient of its plain NumPy code.

    python examples/calibration.py

The model has a snow pack, a soil store and two reservoirs, in the manner of HBV. The flow is made
by the same model, so the fit can be checked. It needs Numba for the comparison.
"""

import time

import jax
import numba
import numpy as np
from scipy.optimize import minimize

from converter import convert

ZONES, DAYS = 6, 3650


def flow_of(parameters, rain, warmth):
    """Each zone of height has its own melt rate, soil depth, soil shape and drainage."""
    melt_rate, depth, shape, drainage = np.exp(parameters).reshape(4, ZONES)
    snow, soil, quick = np.zeros(ZONES), 0.5 * depth, np.zeros(ZONES)
    flow, slow = np.zeros((len(rain), ZONES)), 0.0
    for day in range(len(rain)):
        for zone in range(ZONES):
            degrees, water = warmth[day] - 2.0 * zone, 0.0
            if degrees < 0:
                snow[zone] += rain[day]
            else:
                melt = min(snow[zone], melt_rate[zone] * degrees)
                snow[zone] -= melt
                water = rain[day] + melt
            wetness = min(soil[zone] / depth[zone], 1.0)
            recharge = water * wetness ** shape[zone]
            soil[zone] += water - recharge - 0.1 * max(degrees, 0.0) * wetness
            quick[zone] += recharge
            outflow = drainage[zone] * quick[zone]
            quick[zone] -= outflow
            slow += 0.2 * outflow - 0.002 * slow
            flow[day, zone] = 0.8 * outflow + 0.002 * slow
    return flow


def misfit(parameters, rain, warmth, observed):
    return np.mean((flow_of(parameters, rain, warmth) - observed) ** 2)


def fit(name, objective, start, **options):
    objective(start)  # It compiles.
    began = time.perf_counter()
    found = minimize(
        objective, start, method="L-BFGS-B", bounds=[(x - 1, x + 1) for x in start], **options
    )
    seconds = time.perf_counter() - began
    print(f"{name:30} {seconds:6.2f} s, {found.nfev:5} runs, misfit {found.fun:.1e}")
    return found.x


def main():
    jax.config.update("jax_enable_x64", True)
    random = np.random.default_rng(0)
    rain = random.exponential(6, DAYS) * (random.random(DAYS) < 0.4)
    warmth = 10 + 12 * np.sin(np.arange(DAYS) * 2 * np.pi / 365) + random.normal(0, 3, DAYS)
    guess = np.log(np.repeat([3.0, 150.0, 2.0, 0.1], ZONES))
    truth = guess + random.uniform(-0.5, 0.5, guess.size)
    data = rain, warmth, flow_of(truth, rain, warmth)

    with_gradient = jax.jit(jax.value_and_grad(convert(misfit, numpy=True)))
    fitted = fit("Gradient", lambda x: with_gradient(x, *data), guess, jac=True)

    by_numba = numba.njit(flow_of)
    fit(
        "Finite differences over Numba",
        lambda x: np.mean((by_numba(x, *data[:2]) - data[2]) ** 2),
        guess,
    )

    error = np.abs(np.exp(fitted - truth) - 1).max()
    print(f"With the gradient, all {guess.size} parameters are within {error:.2%} of the truth.")


if __name__ == "__main__":
    main()
