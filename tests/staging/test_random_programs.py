"""Set EXAMPLES for a longer run, in which a few programs may be refused but none may be wrong."""

import os
import random

import pytest
from random_kinds import NAMES, Mixed
from random_programs import Numeric
from sources import define
from staging_cases import on_every_target
from targets import assert_stages

from converter import StagingError

INPUTS = [
    (0, 0, [1, 2, 3]),
    (3, 1, [4, 0, 2]),
    (2, 5, [0, 0, 6]),
    (6, 6, [5, 3, 1]),
    (1, 4, [2, 2, 2]),
]
QUICK = {"jax": 24, "tensorflow": 8, "torch-export": 5, "torch-compile": 3}


@on_every_target()
@pytest.mark.parametrize("writer", [Numeric, Mixed])
def test_random_programs_agree_with_python(target, writer):
    depth = 3 if (target, writer) == ("jax", Numeric) else 2
    refused = 0
    for seed in range(count := int(os.environ.get("EXAMPLES", QUICK[target]))):
        source = "\n".join(writer(random.Random(seed)).program(depth)) + "\n"
        try:
            assert_stages(target, define(source, **NAMES), INPUTS, capacity=16)
        except Exception as error:
            refused += 1
            if not isinstance(error, StagingError) or refused > count // 50:
                error.add_note(source)
                raise
