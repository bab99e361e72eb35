"""Programs whose containers grow by a traced amount. Each takes a list of six ints."""

import bisect
import collections
import dataclasses
import heapq

INPUTS = [[5, 1, 4, 1, 8, 3], [0, 0, 0, 0, 0, 0], [2, 7, 7, 3, 2, 9]]


def large(xs):
    found = []
    for x in xs:
        if x > 1:
            found.append(x)
    return found


def appends_pairs(xs):
    found = []
    for i, x in enumerate(xs):
        if x > 2:
            found.append((i, x / 2))
    return found, len(found)


def collatz(xs):
    n, path = xs[0] + 1, []
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        path.append(n)
    return path


def stack_of_minima(xs):
    stack, spans = [], []
    for x in xs:
        while stack and stack[-1] >= x:
            stack.pop()
        spans.append(stack[-1] if stack else None)
        stack.append(x)
    return stack, spans


def edits(xs):
    items = large(xs) + [0, 1]
    items.insert(xs[1], 20)
    del items[1]
    items.reverse()
    items[1:2] = items[::2]
    items.remove(1)
    return items, items.pop(0), 7 in items, items.count(7), items == [7, 0]


def repeats(xs):
    table = [1] * (xs[0] + 2)
    for i in range(2, len(table)):
        table[i] = table[i - 1] + table[i - 2]
    return table, large(xs) * 2, xs[: xs[1]]


def sorts(xs):
    items = large(xs)
    return sorted(items, reverse=True), sorted(enumerate(items), key=lambda p: (p[1] % 2, -p[0]))


def comprehends(xs):
    odd = [x for x in xs if x % 2]
    pairs = [(i, j) for i in odd for j in range(i % 4) if j != 1]
    return pairs, {x: x * x for x in odd if x > 1}, {x % 3 for x in xs}, max(odd, default=-1)


def rebinds(xs):
    path, n = [], xs[0]
    while n > 0:
        path = [n] + path
        n -= 2
    return path


def grows_while_it_is_read(xs):
    order = large(xs)
    for x in order:
        if x > 4:
            order.append(x // 2)
    return order


def queue(xs):
    waiting, done, recent = collections.deque([xs[0]]), [], collections.deque(maxlen=2)
    while waiting:
        x = waiting.popleft()
        done.append(x)
        recent.append(x)
        if x > 1:
            waiting.append(x - 2)
            waiting.appendleft(x // 3)
    return done, recent


def bounded_deques(xs):
    recent, every = collections.deque(maxlen=3), collections.deque()
    for x in xs:
        if x > 4:
            recent.append(x)
            every.append(x)
    return recent * 2, collections.deque([0], maxlen=2) + every, collections.deque([0] * 4) + recent


def heap(xs):
    items = [(x % 3, x) for x in xs]
    heapq.heapify(items)
    taken = []
    while items and items[0][0] < 2:
        rank, x = heapq.heappop(items)
        taken.append(x)
        if rank == 1:
            heapq.heappush(items, (x + 2, x))
    return items, taken


def insorts(xs):
    ordered = []
    for x in large(xs):
        bisect.insort(ordered, x)
    return ordered


def visits(xs):
    seen, n = set(), xs[0]
    while n not in seen:
        seen.add(n)
        n = (n * n + 3) % 11
    seen.discard(xs[2])
    return seen, len(seen)


def combines_sets(xs):
    first, second = set(xs[:4]), {xs[3], xs[4], 3}
    return first & second, first ^ second, first <= second, sorted(first | {6})


def first_positions(xs):
    first = {}
    for i, x in enumerate(xs):
        if x not in first:
            first[x] = i
    first.pop(xs[1])
    first[xs[1]] = -1
    return first, [*map(abs, xs)], list(first.values()), first.get(4)


def counts(xs):
    tally, sums = collections.Counter(xs), collections.defaultdict(int)
    for x in xs:
        sums[x % 2, x > 3] += x
    return tally, tally.most_common(2), tally[7], sums


def groups(xs):
    by_rest = collections.defaultdict(list)
    for x in large(xs):
        by_rest[x % 3].append(x)
    return by_rest


def merges_intervals(xs):
    merged = []
    for x in xs:
        if merged and x <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], x + 1)
        else:
            merged.append([x, x + 1])
    return merged


def paths(xs):
    waiting, found = [(xs[0], [])], []
    while waiting:
        n, path = waiting.pop()
        if n < 3:
            found.append(path)
        else:
            waiting += [(n - 3, path + [3]), (n - 2, path + [2])]
    return found


@dataclasses.dataclass
class Reading:
    level: int
    label: str


def records(xs):
    return [Reading(x, "odd" if x % 2 else "even") for x in large(xs)]


SQUARES = {n * n: n for n in range(-40, 41)}


def looks_up(xs):
    return [SQUARES.get(x, -1) for x in xs[:2]], xs[2] in SQUARES, SQUARES[xs[0] * xs[0]]


def searches(xs):
    pending, total = [xs[0]], 0
    for u in pending:
        total += u
        if u > 2:
            pending.append(u - 2)
    else:
        total += 100
    return pending, total


def searches_with_a_count(xs):
    pending, total = [(xs[0], 0), (xs[1], 1)], 0
    for i, (u, depth) in enumerate(pending, 1):
        total += i * depth
        if u > 2:
            pending.append((u - 2, depth + 1))
    others = [xs[0]]
    for i, u in zip(range(3), others, strict=False):
        total += i * u
        if u > 0:
            others += [u - 1]
    return total


def searches_until_found(xs):
    pending = [xs[0], xs[1]]
    for u in pending:
        if u == 3:
            break
        if u == 0:
            continue
        if len(pending) > 8:
            return -1
        pending.append(u // 2)
    return u * len(pending)


def searches_from_none(xs):
    pending, last = [xs[0]], None
    if xs[1] > 1:
        pending.pop()
    for u in pending:
        if last is None:
            last = u
            pending.append(u + 1)
        last = last + u
    return 0 if last is None else last


def removes_while_it_is_read(xs):
    forwards, backwards, total = list(xs), list(xs), 0
    for x in forwards:
        total = 2 * total + x
        if x > 3:
            forwards.remove(x)
    for x in reversed(backwards):
        total = 2 * total + x
        if x > 2:
            backwards.pop(0)
    for x in reversed(forwards):
        total = 2 * total + x
        if x > 2 and len(forwards) > 1:
            del forwards[:2]
    return forwards, backwards, total


def writes_ahead_in_a_long_list(xs):
    table, total = [1] * 40, 0
    for item in table:
        total += item
        table[(total + xs[0]) % 40] = 2
    return total


def changes_keyed_containers_while_they_are_read(xs):
    weights, members, total = dict.fromkeys(range(20), 1), {1, 2, 3}, 0
    for key, weight in weights.items():
        weights[(key + xs[0]) % 20] += weight
        total += weight
    for member in members:
        if member == xs[1]:
            members.remove(member)
            break
    return total, len(members)


CHANGED_WHILE_READ = [
    searches, searches_with_a_count, searches_until_found, searches_from_none,
    removes_while_it_is_read, writes_ahead_in_a_long_list,
    changes_keyed_containers_while_they_are_read,
]  # fmt: skip
PROGRAMS = [
    appends_pairs, collatz, stack_of_minima, edits, repeats, sorts, comprehends, rebinds,
    grows_while_it_is_read, queue, heap, insorts, visits, combines_sets, first_positions, counts,
    groups, merges_intervals, paths, records, looks_up, bounded_deques,
]  # fmt: skip
