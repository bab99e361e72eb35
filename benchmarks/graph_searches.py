"""Breadth-first search and Dijkstra with Python's own containers, compiled, beside plain Python."""

import collections
import heapq
import math

import numpy as np
from measuring import row, seconds

from converter import function

DEGREE = 4


def hops(neighbours, weights, start):
    distance = np.full(len(neighbours), -1)
    distance[start] = 0
    queue = collections.deque([start])
    while queue:
        node = queue.popleft()
        for other in neighbours[node]:
            if distance[other] < 0:
                distance[other] = distance[node] + 1
                queue.append(other)
    return distance


def dijkstra(neighbours, weights, start):
    distance = np.full(len(neighbours), math.inf)
    distance[start] = 0.0
    heap = [(0.0, start)]
    while heap:
        so_far, node = heapq.heappop(heap)
        if so_far > distance[node]:
            continue
        for other, weight in zip(neighbours[node], weights[node], strict=True):
            if so_far + weight < distance[other]:
                distance[other] = so_far + weight
                heapq.heappush(heap, (so_far + weight, other))
    return distance


def times(search, nodes):
    random = np.random.default_rng(0)
    graph = random.integers(0, nodes, (nodes, DEGREE)), random.random((nodes, DEGREE)), 0
    compiled = function(search, framework="jax")
    np.testing.assert_allclose(compiled(*graph), search(*graph))
    return [seconds(lambda run=run: run(*graph), at_least=0.3) for run in (compiled, search)]


def main():
    over_python, growth = {}, {}
    for search in hops, dijkstra:
        (ours, pythons), (larger, _) = times(search, 10_000), times(search, 100_000)
        over_python[search.__name__], growth[search.__name__] = ours / pythons, larger / ours
    row("Graph search on 10,000 nodes, over plain Python", over_python)
    row("The same, compiled: 100,000 nodes over 10,000", growth)


if __name__ == "__main__":
    main()
