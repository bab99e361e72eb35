"""Set EXAMPLES for a longer run."""

import os

import pytest
from hypothesis import HealthCheck, Phase, given, note, settings
from random_kinds import NAMES, Mixed
from random_programs import Numeric, programs
from sources import define
from staging_cases import on_every_target
from targets import assert_stages

INPUTS = [
    (0, 0, [1, 2, 3]),
    (3, 1, [4, 0, 2]),
    (2, 5, [0, 0, 6]),
    (6, 6, [5, 3, 1]),
    (1, 4, [2, 2, 2]),
]
QUICK = {"jax": 16, "tensorflow": 6, "torch-export": 3, "torch-compile": 2}


@on_every_target()
@pytest.mark.parametrize("writer", [Numeric, Mixed])
def test_random_programs_agree_with_python(target, writer):
    @settings(
        max_examples=int(os.environ.get("EXAMPLES", QUICK[target])),
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(programs(writer, depth=3 if (target, writer) == ("jax", Numeric) else 2))
    def check(source):
        note(source)
        assert_stages(target, define(source, **NAMES), INPUTS, capacity=16)

    check()
