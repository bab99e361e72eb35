"""Programs as NumPy's users write them: slices, masks and reductions inside short loops."""

import numpy as np


def diffusion(u, steps):
    for _ in range(steps):
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        u[1:-1, 1:-1] += 0.2 * (around - 4 * u[1:-1, 1:-1])
    return u


def elimination(a):
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a


def bin_means(radius, values, bins):
    out = np.zeros(bins)
    for k in range(bins):
        out[k] = values[(k <= radius * bins) & (radius * bins < k + 1)].mean()
    return out


def softmax_loss(scores):
    weights = np.exp(scores - scores.max())
    return -np.log(weights[:, 0] / weights.sum(axis=1)).mean()


def lorenz(state, dt, steps):
    def slope(s):
        return np.array([10 * (s[1] - s[0]), s[0] * (20 - s[2]) - s[1], s[0] * s[1] - 3 * s[2]])

    path = np.empty((steps, 3))
    for step in range(steps):
        state = state + dt * slope(state + dt / 2 * slope(state))
        path[step] = state
    return path


def logistic_regression(features, labels, weights):
    for i in range(len(features)):
        chance = 1 / (1 + np.exp(-np.dot(features[i], weights)))
        weights -= 0.01 * (chance - labels[i]) * features[i]
    return weights


_random = np.random.default_rng(0)

KERNELS = {
    diffusion: (_random.random((400, 400)), 50),
    elimination: (_random.random((300, 300)) + 300 * np.eye(300),),
    bin_means: (*_random.random((2, 100_000)), 100),
    softmax_loss: (_random.random((20_000, 100)),),
    lorenz: (np.ones(3), 0.001, 10_000),
    logistic_regression: (_random.random((20_000, 20)), _random.random(20_000), np.zeros(20)),
}
