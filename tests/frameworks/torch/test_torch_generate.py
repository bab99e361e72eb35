"""A Hugging Face model's own `generate`, on a tiny model with random weights."""

import importlib.metadata
import runpy
import sys
from pathlib import Path

import pytest
import torch
from torch_tracers import as_module, assert_same, inference_program, operators

from converter import convert, to_python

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


SIZES = {"vocab_size": 16, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
PROMPTS = [torch.tensor([row]) for row in ([3, 9, 3, 9], [12, 5, 7, 12, 5, 4], [8, 14, 6, 6, 11])]


def tiny(transformers, kind="GPT2LMHeadModel", **sizes):
    torch.manual_seed(0)
    kind = getattr(transformers, kind)
    sizes = sizes or {"n_embd": 8, "n_layer": 1, "n_head": 2, "initializer_range": 0.5}
    return kind(kind.config_class(**SIZES | sizes)).eval()


def assert_generates(generate, prompts, lengths_vary=True):
    length = {1: torch.export.Dim("length", min=4, max=8)} if lengths_vary else None
    with torch.no_grad():
        converted = convert(as_module(generate), capacity=16)
        program = torch.export.export(converted, (prompts[0],), dynamic_shapes=((length,),))
    assert "while_loop" in operators(program.graph_module)
    run = program.module()
    for prompt in prompts:
        torch.manual_seed(1)
        got = to_python(run(prompt))
        torch.manual_seed(1)
        assert_same(got, generate(prompt))


def test_sampling_of_a_padded_batch_with_processors_and_scores(transformers):
    model = tiny(transformers)

    def generate(tokens):
        output = model.generate(
            tokens,
            attention_mask=(tokens != 0).long(),
            max_new_tokens=6,
            do_sample=True,
            top_k=8,
            repetition_penalty=1.5,
            output_scores=True,
            return_dict_in_generate=True,
        )
        return output.sequences, torch.stack(output.scores)

    padding = [torch.arange(prompt.shape[1]) >= 2 for prompt in PROMPTS]
    batches = [torch.cat([x, x.flip(1) * kept]) for x, kept in zip(PROMPTS, padding, strict=True)]
    assert_generates(generate, batches)


def generating(model, **options):
    return lambda tokens: model.generate(
        tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=6, **options
    )


def test_beam_search(transformers):
    prompts = [prompt[:, :4] for prompt in PROMPTS]
    assert_generates(generating(tiny(transformers), num_beams=2), prompts, lengths_vary=False)


def test_an_encoder_and_a_decoder(transformers):
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    others = {"decoder_start_token_id": 0, "initializer_factor": 5.0}
    model = tiny(transformers, "T5ForConditionalGeneration", **sizes, **others)
    assert_generates(generating(model), PROMPTS)


def test_a_sliding_window(transformers):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "sliding_window": 3}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    model = tiny(transformers, "MistralForCausalLM", **sizes, **heads, initializer_range=0.5)
    assert_generates(generating(model), PROMPTS)


def test_an_empty_float_tensor_on_one_path_makes_floats_of_tokens():
    def segment(tokens):
        return tokens[1:] if tokens[0] > 0 else torch.tensor([])

    tokens = PROMPTS[0][0]
    got = to_python(inference_program(segment, tokens).module()(tokens))
    assert_same(got, segment(tokens).float())
