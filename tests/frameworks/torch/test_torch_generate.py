"""A Hugging Face model's own `generate`, on a tiny model with random weights."""

import importlib.metadata
import runpy
import sys
from pathlib import Path

import pytest
import torch
from torch_tracers import operators

ROOT = Path(__file__).parents[3]


@pytest.fixture
def transformers(monkeypatch):
    try:
        importlib.metadata.version("transformers")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("transformers is not installed")
    # This repository has a folder of that name.
    monkeypatch.setattr(sys, "path", [p for p in sys.path if Path(p).resolve() != ROOT.resolve()])
    return importlib.import_module("transformers")


def test_generate_is_one_loop_that_stops_at_the_end_token(transformers):
    example = runpy.run_path(str(ROOT / "examples" / "export_generate.py"))
    torch.manual_seed(0)
    sizes = {"vocab_size": 64, "n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 64}
    config = transformers.GPT2Config(**sizes, bos_token_id=1, eos_token_id=2, initializer_range=0.3)
    model = transformers.GPT2LMHeadModel(config).eval()
    ends = list(range(2, 64, 5))
    generator = example["Generator"](model, max_new_tokens=30, eos_token_id=ends, pad_token_id=0)
    prompts = [torch.randint(3, 60, (1, length)) for length in (4, 2, 7, 5, 9, 3)]

    program = example["export"](generator, prompts[0], capacity=64)
    run = example["saved_and_loaded"](program)
    for prompt in prompts:
        assert torch.equal(run(prompt), generator(prompt))
    assert len({generator(prompt).shape[1] - prompt.shape[1] for prompt in prompts}) > 1
    assert operators(program.graph_module).count("aten.argmax.default") <= 4
