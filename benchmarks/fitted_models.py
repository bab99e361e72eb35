"""Simulations as people write them. Each takes two parameters and some data, and gives a loss."""

import math

import numpy as np


def catchment(p, rain):
    soil, river = np.zeros(len(rain) + 1), np.zeros(len(rain))
    for day in range(len(rain)):
        spill = max(soil[day] - 40 * p[0], 0.0)
        river[day] = spill + 0.05 * p[1] * soil[day]
        soil[day + 1] = soil[day] + rain[day] - river[day]
    return np.mean((river - 2) ** 2)


def volatility(p, returns):
    variance, total = np.empty(len(returns)), 0.0
    variance[0] = 1.0
    for t in range(1, len(returns)):
        variance[t] = 0.1 + 0.1 * p[0] * returns[t - 1] ** 2 + p[1] * variance[t - 1]
        total += math.log(variance[t]) + returns[t] ** 2 / variance[t]
    return total


def hidden_states(p, seen):
    moves = np.full((6, 6), 0.1 * p[0]) + np.eye(6)
    belief, total = np.full((len(seen), 6), 1 / 6), 0.0
    for t in range(1, len(seen)):
        for j in range(6):
            reach = 0.0
            for i in range(6):
                reach += belief[t - 1, i] * moves[i, j]
            belief[t, j] = reach * np.exp(-p[1] * (seen[t] - j / 6) ** 2)
        scale = belief[t].sum()
        belief[t] /= scale
        total += np.log(scale)
    return total


def heat_by_items(p, plate):
    old, new = plate.copy(), plate.copy()
    for _ in range(20):
        for i in range(1, old.shape[0] - 1):
            for j in range(1, old.shape[1] - 1):
                around = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]
                new[i, j] = p[0] * old[i, j] + 0.2 * p[1] * (around - 4 * old[i, j])
        old, new = new, old
    return np.sum(old**2)


def burgers_by_slices(p, speed):
    u = speed.copy()
    for _ in range(100):
        u[1:-1] += 0.1 * p[0] * (u[2:] - 2 * u[1:-1] + u[:-2]) - 0.1 * p[1] * u[1:-1] * (
            u[1:-1] - u[:-2]
        )
    return u @ u


def orbits(p, start):
    x, v = start.copy(), np.zeros_like(start)
    for _ in range(5):
        for i in range(len(x)):
            for j in range(len(x)):
                dx, dy = x[j, 0] - x[i, 0], x[j, 1] - x[i, 1]
                pull = p[0] / (dx * dx + dy * dy + 0.1 * p[1]) ** 1.5
                v[i, 0] += 1e-4 * pull * dx
                v[i, 1] += 1e-4 * pull * dy
        x += v
    return np.sum(x**2)


def determinant(p, a):
    lower = p[0] * a + p[1] * len(a) * np.eye(len(a))
    for k in range(len(a)):
        for i in range(k + 1, len(a)):
            lower[i, k] /= lower[k, k]
            for j in range(k + 1, len(a)):
                lower[i, j] -= lower[i, k] * lower[k, j]
    return np.log(np.diag(lower)).sum()


def kepler(p, anomalies):
    angles = np.zeros(len(anomalies))
    for i in range(len(anomalies)):
        angle, step = anomalies[i], 1.0
        while abs(step) > 1e-12:
            step = (angle - 0.5 * p[0] * np.sin(angle) - p[1] * anomalies[i]) / (
                1 - 0.5 * p[0] * np.cos(angle)
            )
            angle -= step
        angles[i] = angle
    return np.sum(angles**2)


def predators(p, forcing):
    prey, hunters, path = 1.0, 0.5, []
    for push in forcing:
        growth = p[0] * prey - prey * hunters + 0.01 * push
        prey, hunters = prey + 0.001 * growth, hunters + 0.001 * hunters * (prey - p[1])
        if push > 0.5:
            path.append(prey)
    return np.array(path).sum()


def routing(p, inflow):
    below = (np.arange(len(inflow)) * 7 // 9).astype(np.int64)
    flow = p[0] * inflow
    for cell in range(len(flow) - 1, 0, -1):
        flow[below[cell]] += np.tanh(p[1] * flow[cell])
    return flow @ flow


def convolution(p, signal):
    weights, out = p[0] * np.exp(-p[1] * np.arange(32) / 8), np.zeros(len(signal))
    for t in range(32, len(signal)):
        out[t] = np.tanh(np.sum(weights * signal[t - 32 : t]) / 10)
    return out @ out


def memory(p, kicks):
    x = np.zeros(len(kicks))
    for t in range(1, len(kicks)):
        x[t] = p[0] * kicks[t] + p[1] * np.mean(x[:t])
    return np.sum(x**2)


def _random(*shape):
    return np.random.default_rng(0).random(shape)


#: The data for each model, when it does so many times its usual work.
MODELS = {
    catchment: lambda n: 6 * _random(10_000 * n),
    volatility: lambda n: _random(10_000 * n) - 0.5,
    hidden_states: lambda n: _random(2000 * n),
    heat_by_items: lambda n: _random(*[round(100 * n**0.5)] * 2),
    burgers_by_slices: lambda n: _random(2000 * n),
    orbits: lambda n: _random(round(100 * n**0.5), 2),
    determinant: lambda n: _random(*[round(100 * n ** (1 / 3))] * 2),
    kepler: lambda n: 3 * _random(5000 * n),
    predators: lambda n: _random(10_000 * n),
    routing: lambda n: _random(10_000 * n),
    convolution: lambda n: _random(10_000 * n),
    memory: lambda n: _random(round(1000 * n**0.5)),
}
