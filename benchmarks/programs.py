"""The natural programs that each framework's benchmark also has in hand-written form."""


def collatz_steps(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def relax(matrix, x):
    for _ in range(500):
        updated = matrix @ x + 1
        change = abs(updated - x)
        x = updated
        if max(change) < 1e-4:
            break
    return x


def gated_average(readings):
    mean = 0.0
    for reading in readings:
        if abs(reading - mean) > 2:
            continue
        mean += 0.1 * (reading - mean)
    return mean


def histogram(bins, counts):
    for position in bins:
        if position < len(counts):
            counts[position] += 1
    return counts
