"""Fits a rainfall-runoff model to a river's flow, with the gradient of its plain NumPy code.

    python examples/calibration.py

The model has a snow pack, a soil store and two reservoirs, in the manner of HBV. The flow is made
by the same model, so the fit can be checked.
"""

import time

import jax
import numpy as np
from scipy.optimize import minimize

from converter import convert, function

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


def problem():
    """A first guess, the true parameters, and ten years of rain, warmth and flow."""
    random = np.random.default_rng(0)
    rain = random.exponential(6, DAYS) * (random.random(DAYS) < 0.4)
    warmth = 10 + 12 * np.sin(np.arange(DAYS) * 2 * np.pi / 365) + random.normal(0, 3, DAYS)
    guess = np.log(np.repeat([3.0, 150.0, 2.0, 0.1], ZONES))
    truth = guess + random.uniform(-0.5, 0.5, guess.size)
    return guess, truth, (rain, warmth, flow_of(truth, rain, warmth))


def fit(objective, guess, data, **options):
    bounds = [(x - 1, x + 1) for x in guess]
    return minimize(objective, guess, data, method="L-BFGS-B", bounds=bounds, **options)


def milliseconds(run, *args):
    run(*args), run(*args)  # The first calls compile.
    start = time.perf_counter()
    run(*args)
    return 1000 * (time.perf_counter() - start)


def main():
    guess, truth, data = problem()
    rain, warmth, observed = data

    compiled = function(flow_of, framework="jax")
    np.testing.assert_allclose(compiled(truth, rain, warmth), observed, rtol=1e-9)
    plain, fast = (milliseconds(run, truth, rain, warmth) for run in (flow_of, compiled))
    print(f"{DAYS} days of flow take {plain:.1f} ms in plain Python, and {fast:.2f} ms compiled.")

    jax.config.update("jax_enable_x64", True)
    with_gradient = jax.jit(jax.value_and_grad(convert(misfit, numpy=True)))
    found = fit(with_gradient, guess, data, jac=True)
    error = np.abs(np.exp(found.x - truth) - 1).max()
    print(f"After {found.nfev} gradients, all {guess.size} parameters are within {error:.2%}.")


if __name__ == "__main__":
    main()
