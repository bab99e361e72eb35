"""distilgpt2's own `generate`, exported, against eager. It needs `transformers` and the model."""

import functools
import time
from pathlib import Path

import torch
from measuring import load, ratio, row

from transformers import AutoModelForCausalLM, AutoTokenizer


def main():
    example = load(Path(__file__).parents[1] / "examples" / "export_generate.py")
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
    prompt = tokenizer("A compiler is a program that turns", return_tensors="pt").input_ids
    for count in (16, 256):
        options = {"max_new_tokens": count, "min_new_tokens": count, "pad_token_id": 0}
        compare(example, example.Generator(model, **options), prompt, count)


@torch.no_grad()
def compare(example, generator, prompt, count):
    title, start = f"PyTorch, `generate` of {count} tokens", time.process_time()
    program = example.export(generator, prompt, capacity=320)
    row(f"{title}: seconds to export", {"": time.process_time() - start}, suffix=" s")
    runs = {"exported": program.module(), "onnxruntime": example.in_onnxruntime(program)}
    tokens, eager, ratios = generator(prompt), functools.partial(generator, prompt), {}
    for name, run in runs.items():
        assert torch.equal(run(prompt), tokens)
        call = functools.partial(run, prompt)
        ratios[name] = ratio(call, eager, rounds=7 if count < 100 else 3, clock=time.perf_counter)
    row(f"{title}: time over eager", ratios)


if __name__ == "__main__":
    main()
