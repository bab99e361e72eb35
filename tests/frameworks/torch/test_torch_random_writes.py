"""Random programs that alias and write tensors: eager's values and gradients, or a refusal.

Set EXAMPLES for a longer run.
"""

import os
import random

import torch
from sources import define
from torch_tracers import assert_stages

from converter import StagingError

NAMES = ["a", "b", "c"]
SIMPLE = [
    "{0} = {1}",
    "{0} = {1} * 0.5 + x",
    "{0} = {1} * 0.5 + x",
    "{0} = {1}.cumsum(0)",
    "{0} = table[{1}.argmax()]",
    "{0} = table[1]",
    "{0} += 1.5",
    "{0} += 2 * {1}",
    "{0}[0] = -2",
    "{0}[{1}.argmin()] += 1",
    "{0}[1:].mul_(-1)",
    "table[{0}.argmax()] = {1} + 1",
]
INPUTS = [[1.0, 2.0, 3.5], [-3.0, 0.25, -1.0], [4.0, -6.0, 1.25]]


def statements(rng, depth):
    for _ in range(rng.randint(1, 3)):
        kind = rng.choice(["simple", "simple", "if", "while", "for"]) if depth else "simple"
        if kind == "simple":
            yield rng.choice(SIMPLE).format(*rng.sample(NAMES, 2))
            continue
        body = ["    " + line for line in statements(rng, depth - 1)]
        if kind == "if":
            yield from [f"if {rng.choice(NAMES)}.sum() > 0.1:", *body]
        elif kind == "for":
            yield from ["for _ in x:", *body]
        else:
            count = f"n{depth}"
            yield from [f"{count} = 0", f"while {count} < x[0]:", *body, f"    {count} += 1"]


def program(seed):
    rng = random.Random(seed)
    start = "a, b, c, table = x * 1, x + 1, x - 2, x * torch.eye(3) + 0.125"
    lines = [start, *statements(rng, 2), *statements(rng, 1)]
    lines.append("return " + ", ".join(rng.sample([*NAMES, "table"], 3)))
    return "def f(x):\n" + "".join(f"    {line}\n" for line in lines)


def test_random_writes(tracer):
    examples, staged = int(os.environ.get("EXAMPLES", 4)), 0
    for seed in range(examples):
        source = program(seed)
        cases = [torch.tensor(x, dtype=torch.float64, requires_grad=seed % 2 == 1) for x in INPUTS]
        try:
            assert_stages(tracer, define(source, torch=torch), *cases)
            staged += 1
        except StagingError as error:
            assert ".clone()" in str(error), source
        except Exception as error:
            error.add_note(source)
            raise
    assert staged >= examples // 4
