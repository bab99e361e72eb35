"""Textbook algorithms, written as they would be for NumPy."""

import math
from dataclasses import dataclass

from staging_cases import stages


@stages((1071, 462), (17, 5), (9, 0))
def test_extended_euclid(xp, a, b):
    old_r, r = a, b
    old_s, s = 1, 0
    while r:
        quotient = old_r // r
        old_r, r = r, old_r - quotient * r
        old_s, s = s, old_s - quotient * s
    return old_r, old_s


@stages(97, 91, 2, 1)
def test_trial_division(xp, n):
    if n < 2:
        return False
    for divisor in range(2, int(math.sqrt(n)) + 1):
        if n % divisor == 0:
            return False
    return True


@stages([5, 1, 4, 2, 8, 3], [1, 2, 3, 4, 5, 6])
def test_heap_sort(xp, values):
    def swap(a, i, j):
        a[i], a[j] = int(a[j]), int(a[i])

    def sift_down(a, root, end):
        while (child := 2 * root + 1) < end:
            if child + 1 < end and a[child] < a[child + 1]:
                child += 1
            if a[root] >= a[child]:
                return
            swap(a, root, child)
            root = child

    heap, n = xp.copy(values), len(values)
    for start in range(n // 2 - 1, -1, -1):
        sift_down(heap, start, n)
    for end in reversed(range(1, n)):
        swap(heap, 0, end)
        sift_down(heap, 0, end)
    return heap


@stages([5, 1, 4, 2, 8, 3], [3, 3, 3, 1, 1, 9])
def test_quicksort_with_a_stack(xp, values):
    values, stack, top = xp.copy(values), xp.int_zeros((16, 2)), 1
    stack[0, 1] = len(values) - 1
    while top > 0:
        top -= 1
        low, high = int(stack[top, 0]), int(stack[top, 1])
        if low >= high:
            continue
        pivot, i = int(values[high]), low
        for j in range(low, high):
            if values[j] < pivot:
                values[i], values[j] = int(values[j]), int(values[i])
                i += 1
        values[i], values[high] = pivot, int(values[i])
        stack[top, 0], stack[top, 1] = low, i - 1
        stack[top + 1, 0], stack[top + 1, 1] = i + 1, high
        top += 2
    return values


GRAPH = [[0.0, 4, 1, 0], [4, 0, 2, 5], [1, 2, 0, 0], [0, 5, 0, 0]]


@stages((GRAPH, 0), (GRAPH, 3), ([[0.0] * 4] * 4, 1))
def test_dijkstra(xp, weights, source):
    n = len(weights)
    distance, visited = xp.zeros(n) + math.inf, [False] * n
    distance[source] = 0
    for _ in range(n):
        nearest, best = -1, math.inf
        for v in range(n):
            if not visited[v] and distance[v] < best:
                nearest, best = v, float(distance[v])
        if nearest < 0:
            break
        visited[nearest] = True
        for v, weight in enumerate(weights[nearest]):
            if weight > 0 and best + weight < distance[v]:
                distance[v] = best + weight
    return distance


@stages(
    ([[0.0, 2, 1], [1, 1, 1], [4, -1, 3]], [1.0, 2, 3]),
    ([[5.0, 1, 0], [1, 4, 1], [0, 1, 3]], [1.0, 0, 1]),
)
def test_gaussian_elimination(xp, a, b):
    a, b, n = xp.copy(a), xp.copy(b), len(b)
    for k in range(n):
        p = k + xp.argmax(abs(a[k:, k]))
        if p != k:
            a[k], a[p] = xp.copy(a[p]), xp.copy(a[k])
            b[k], b[p] = float(b[p]), float(b[k])
        for i in range(k + 1, n):
            factor = a[i, k] / a[k, k]
            a[i] -= factor * a[k]
            b[i] -= factor * b[k]
    x = xp.zeros(n)
    for i in reversed(range(n)):
        x[i] = (b[i] - xp.sum(a[i, i + 1 :] * x[i + 1 :])) / a[i, i]
    return x


@stages(([3, 4, 2, 5], [4, 5, 3, 8], 7), ([3, 4, 2, 5], [4, 5, 3, 8], 1))
def test_knapsack(xp, sizes, prices, capacity):
    best = xp.int_zeros(10)
    for size, price in zip(sizes, prices, strict=True):
        for room in range(capacity, size - 1, -1):
            best[room] = max(best[room], best[room - size] + price)
    return best[capacity]


@stages(([1, 2, 1, 2, 1, 3, 1], [1, 2, 1, 3]), ([1, 1, 1, 1, 1, 1, 1], [1, 2, 1, 3]))
def test_knuth_morris_pratt(xp, text, pattern):
    failure, k = xp.int_zeros(len(pattern)), 0
    for i in range(1, len(pattern)):
        while k > 0 and pattern[i] != pattern[k]:
            k = int(failure[k - 1])
        if pattern[i] == pattern[k]:
            k += 1
        failure[i] = k
    k = 0
    for i, symbol in enumerate(text):
        while k and symbol != pattern[k]:
            k = int(failure[k - 1])
        k += 1 if symbol == pattern[k] else 0
        if k == len(pattern):
            return i - k + 1
    return -1


@stages((-1.0, 4.0), (2.0, 2.001))
def test_golden_section_search(xp, a, b):
    def f(x):
        return (x - 1.5) ** 2 if x > 0 else 2.25 - 3 * x

    ratio = (math.sqrt(5) - 1) / 2
    c, d = b - ratio * (b - a), a + ratio * (b - a)
    fc, fd = f(c), f(d)
    while abs(b - a) > 1e-2:
        if fc < fd:
            b, d, fd = d, c, fc
            c = b - ratio * (b - a)
            fc = f(c)
        else:
            a, c, fc = c, d, fd
            d = a + ratio * (b - a)
            fd = f(d)
    return (a + b) / 2


class Adam:
    def __init__(self, rate):
        self.rate, self.steps, self.mean, self.square = rate, 0, 0, 0

    def update(self, xp, gradient):
        self.steps += 1
        self.mean = 0.9 * self.mean + 0.1 * gradient
        self.square = 0.99 * self.square + 0.01 * gradient**2
        corrected = self.square / (1 - 0.99**self.steps)
        return self.rate * self.mean / (1 - 0.9**self.steps) / (xp.sqrt(corrected) + 1e-6)


@dataclass
class EarlyStopping:
    patience: int
    best: float = math.inf
    waited: int = 0

    def should_stop(self, loss):
        if loss < self.best - 1e-2:
            self.best, self.waited = loss, 0
            return False
        self.waited += 1
        return self.waited >= self.patience


@stages([3.0, -2.0], [0.01, 0.0])
def test_training_with_early_stopping(xp, weights):
    optimizer, stopping, best_weights = Adam(0.4), EarlyStopping(patience=2), None
    for epoch in range(40):  # noqa: B007
        loss = xp.sum(weights**2)
        if loss < stopping.best:
            best_weights = weights
        if stopping.should_stop(loss):
            break
        weights = weights - optimizer.update(xp, 2 * weights)
    return weights if best_weights is None else best_weights, epoch, optimizer.steps


@stages([1, 1, 2, 2, 2, 3, 1], [4, 4, 4, 4, 4, 4, 4])
def test_run_length_encoding(xp, symbols):
    runs, count, previous = xp.int_zeros((len(symbols), 2)), 0, None
    for symbol in symbols:
        if previous is None or symbol != previous:
            runs[count][0] = symbol
            count += 1
        runs[count - 1][1] += 1
        previous = symbol
    return runs, count


@stages([0, 1, 1, 0, 1], [1, 1, 1, 1, 1])
def test_viterbi(xp, observations):
    stay, emit = math.log(0.7), [[0.9, 0.1], [0.2, 0.8]]
    scores, pointers = [0.0, 0.0], []
    for observation in observations:
        best_from, updated = [], []
        for state in range(2):
            options = [scores[s] + (stay if s == state else math.log(0.3)) for s in range(2)]
            best_from.append(0 if options[0] >= options[1] else 1)
            updated.append(max(options) + math.log(emit[state][observation]))
        scores = updated
        pointers.append(best_from)
    path = [0 if scores[0] >= scores[1] else 1]
    for best_from in reversed(pointers[1:]):
        path.append(best_from[path[-1]])
    return path[::-1]
