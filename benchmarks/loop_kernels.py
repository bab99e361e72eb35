"""Loops as Numba's users write them. `KERNELS` gives each one arguments of a real size."""

import numpy as np


def heat(u, spare, steps):
    for _ in range(steps):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                for k in range(1, u.shape[2] - 1):
                    around = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
                    around += u[i, j, k - 1] + u[i, j, k + 1]
                    spare[i, j, k] = 0.4 * u[i, j, k] + 0.1 * around
        u[:] = spare
    return u


def gauss_seidel(u):
    for _ in range(10):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
    return u


def life(board):
    n, m = board.shape
    new = np.zeros_like(board)
    for i in range(n):
        for j in range(m):
            alive = -board[i, j]
            for di in range(-1, 2):
                for dj in range(-1, 2):
                    alive += board[(i + di) % n, (j + dj) % m]
            if alive == 3 or alive == 2 and board[i, j] == 1:
                new[i, j] = 1
    return new


def blur(image, weights):
    h, w = weights.shape
    out = np.zeros((image.shape[0] - h + 1, image.shape[1] - w + 1))
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            for di in range(h):
                for dj in range(w):
                    out[i, j] += image[i + di, j + dj] * weights[di, dj]
    return out


def fir_filter(signal, taps):
    out = np.zeros(len(signal) - len(taps) + 1)
    for i in range(len(out)):
        total = 0.0
        for k in range(len(taps)):
            total += signal[i + k] * taps[k]
        out[i] = total
    return out


def matrix_product(a, b):
    c = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            for j in range(b.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
    return c


def gravity(x, mass):
    force = np.zeros_like(x)
    for i in range(len(x)):
        for j in range(len(x)):
            if i != j:
                dx, dy, dz = x[j, 0] - x[i, 0], x[j, 1] - x[i, 1], x[j, 2] - x[i, 2]
                squared = dx * dx + dy * dy + dz * dz
                pull = mass[j] / (squared * np.sqrt(squared))
                force[i, 0] += pull * dx
                force[i, 1] += pull * dy
                force[i, 2] += pull * dz
    return force


def pair_forces(x):
    force = np.zeros_like(x)
    energy = 0.0
    for i in range(len(x)):
        for j in range(i + 1, len(x)):
            dx, dy = x[i, 0] - x[j, 0], x[i, 1] - x[j, 1]
            squared = dx * dx + dy * dy + 0.01
            if squared < 0.25:
                sixth = (0.01 / squared) ** 3
                push = 24 * sixth * (2 * sixth - 1) / squared
                energy += 4 * sixth * (sixth - 1)
                force[i, 0] += push * dx
                force[i, 1] += push * dy
                force[j, 0] -= push * dx
                force[j, 1] -= push * dy
    return energy + np.abs(force).sum()


def nearest_centre(points, centres):
    labels = np.zeros(len(points), np.int64)
    for i in range(len(points)):
        best = np.inf
        for c in range(len(centres)):
            distance = 0.0
            for k in range(points.shape[1]):
                distance += (points[i, k] - centres[c, k]) ** 2
            if distance < best:
                best = distance
                labels[i] = c
    return labels


def common_subsequence(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), np.int64)
    for i in range(len(a)):
        for j in range(len(b)):
            if a[i] == b[j]:
                table[i + 1, j + 1] = table[i, j] + 1
            else:
                table[i + 1, j + 1] = max(table[i, j + 1], table[i + 1, j])
    return table[-1, -1]


def knapsack(weights, values, best):
    for item in range(len(weights)):
        for room in range(len(best) - 1, weights[item] - 1, -1):
            best[room] = max(best[room], best[room - weights[item]] + values[item])
    return best[-1]


def shortest_paths(d):
    for k in range(len(d)):
        for i in range(len(d)):
            for j in range(len(d)):
                if d[i, k] + d[k, j] < d[i, j]:
                    d[i, j] = d[i, k] + d[k, j]
    return d


def cholesky(a):
    for i in range(len(a)):
        for j in range(i + 1):
            total = a[i, j]
            for k in range(j):
                total -= a[i, k] * a[j, k]
            a[i, j] = np.sqrt(total) if i == j else total / a[j, j]
    return a


def insertion_sort(a):
    for i in range(1, len(a)):
        key, j = a[i], i - 1
        while j >= 0 and a[j] > key:
            a[j + 1] = a[j]
            j -= 1
        a[j + 1] = key
    return a


def bubble_sort(a):
    for i in range(len(a)):
        for j in range(len(a) - 1 - i):
            if a[j] > a[j + 1]:
                a[j], a[j + 1] = a[j + 1], a[j]
    return a


def selection_sort(a):
    for i in range(len(a) - 1):
        least = i
        for j in range(i + 1, len(a)):
            if a[j] < a[least]:
                least = j
        a[i], a[least] = a[least], a[i]
    return a


def binary_searches(table, keys):
    places = np.zeros(len(keys), np.int64)
    for i in range(len(keys)):
        low, high = 0, len(table)
        while low < high:
            middle = (low + high) // 2
            if table[middle] < keys[i]:
                low = middle + 1
            else:
                high = middle
        places[i] = low
    return places


def sieve(is_prime):
    count = 0
    for i in range(2, len(is_prime)):
        if is_prime[i]:
            count += 1
            for j in range(i * i, len(is_prime), i):
                is_prime[j] = False
    return count


def group_sums(groups, values):
    sums = np.zeros(1000)
    for i in range(len(values)):
        sums[groups[i]] += values[i]
    return sums


def moving_average(values, rate):
    out = np.empty_like(values)
    level = values[0]
    for i in range(len(values)):
        level += rate * (values[i] - level)
        out[i] = level
    return out


def quadrature(n):
    total = 0.0
    for i in range(n):
        x = (i + 0.5) / n
        total += 4 / (1 + x * x)
    return total / n


def heap_sort(a):
    n = len(a)
    for start in range(n // 2 - 1, -1, -1):
        root = start
        while 2 * root + 1 < n:
            child = 2 * root + 1
            if child + 1 < n and a[child] < a[child + 1]:
                child += 1
            if a[root] < a[child]:
                a[root], a[child] = a[child], a[root]
                root = child
            else:
                break
    for end in range(n - 1, 0, -1):
        a[0], a[end] = a[end], a[0]
        root = 0
        while 2 * root + 1 < end:
            child = 2 * root + 1
            if child + 1 < end and a[child] < a[child + 1]:
                child += 1
            if a[root] < a[child]:
                a[root], a[child] = a[child], a[root]
                root = child
            else:
                break
    return a


def union_find(n, edges):
    parent = np.arange(n)
    count = n
    for k in range(len(edges)):
        a, b = edges[k, 0], edges[k, 1]
        while parent[a] != a:
            parent[a] = parent[parent[a]]
            a = parent[a]
        while parent[b] != b:
            parent[b] = parent[parent[b]]
            b = parent[b]
        if a != b:
            parent[a] = b
            count -= 1
    return count


def viterbi(obs, trans, emit):
    T, n = len(obs), len(trans)
    score = np.zeros((T, n))
    back = np.zeros((T, n), np.int64)
    for t in range(1, T):
        for j in range(n):
            best, arg = -np.inf, 0
            for i in range(n):
                s = score[t - 1, i] + trans[i, j]
                if s > best:
                    best, arg = s, i
            score[t, j] = best + emit[j, obs[t]]
            back[t, j] = arg
    path = np.zeros(T, np.int64)
    path[-1] = np.argmax(score[-1])
    for t in range(T - 1, 0, -1):
        path[t - 1] = back[t, path[t]]
    return path


def rolling_median(x, w):
    out = np.empty(len(x) - w + 1)
    for i in range(len(out)):
        out[i] = np.median(x[i : i + w])
    return out


def peaks(x):
    found = []
    for i in range(1, len(x) - 1):
        if x[i] > x[i - 1] and x[i] > x[i + 1]:
            found.append(i)
    return np.array(found)


def transpose(a):
    out = np.empty((a.shape[1], a.shape[0]))
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            out[j, i] = a[i, j]
    return out


def gcds(a, b):
    total = 0
    for i in range(len(a)):
        x, y = a[i], b[i]
        while y:
            x, y = y, x % y
        total += x
    return total


def primes(n):
    count = 0
    for k in range(2, n):
        d = 2
        while d * d <= k:
            if k % d == 0:
                break
            d += 1
        else:
            count += 1
    return count


_random = np.random.default_rng(0)
_square = _random.random((200, 200))

KERNELS = {
    heat: (_random.random((48, 48, 48)), np.zeros((48, 48, 48)), 10),
    gauss_seidel: (_random.random((200, 200)),),
    life: (_random.integers(0, 2, (400, 400)),),
    blur: (_random.random((400, 400)), _random.random((5, 5))),
    fir_filter: (_random.random(50_000), _random.random(64)),
    matrix_product: (_square, _square.T.copy()),
    gravity: (_random.random((800, 3)), _random.random(800)),
    pair_forces: (_random.random((1000, 2)),),
    nearest_centre: (_random.random((20_000, 4)), _random.random((16, 4))),
    common_subsequence: tuple(_random.integers(0, 4, (2, 800))),
    knapsack: (*_random.integers(1, 100, (2, 200)), np.zeros(5000, np.int64)),
    shortest_paths: (_random.random((120, 120)),),
    cholesky: (_square @ _square.T + np.eye(200),),
    insertion_sort: (_random.random(2000),),
    bubble_sort: (_random.random(1200),),
    selection_sort: (_random.random(1500),),
    binary_searches: (np.sort(_random.random(100_000)), _random.random(30_000)),
    sieve: (np.ones(1_000_000, bool),),
    group_sums: (_random.integers(0, 1000, 1_000_000), _random.random(1_000_000)),
    moving_average: (_random.random(500_000), 0.1),
    quadrature: (2_000_000,),
    heap_sort: (_random.random(50_000),),
    union_find: (200_000, _random.integers(0, 200_000, (200_000, 2))),
    viterbi: (_random.integers(0, 5, 5000), _random.random((20, 20)), _random.random((20, 5))),
    rolling_median: (_random.random(20_000), 21),
    peaks: (_random.random(1_000_000),),
    transpose: (_random.random((1000, 1200)),),
    gcds: tuple(_random.integers(1, 10**6, (2, 100_000))),
    primes: (100_000,),
}
