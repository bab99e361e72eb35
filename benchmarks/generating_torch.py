"""distilgpt2's own `generate`, exported, against eager. It needs `transformers` and the model."""

import time
from pathlib import Path

import torch
from measuring import load, ratio, row

from transformers import AutoModelForCausalLM, AutoTokenizer


def main():
    example = load(Path(__file__).parents[1] / "examples" / "export_generate.py")
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
    generator = example.Generator(model, max_new_tokens=24, pad_token_id=tokenizer.eos_token_id)
    prompt = tokenizer("A compiler is a program that turns", return_tensors="pt").input_ids

    start = time.process_time()
    program = example.export(generator, prompt, capacity=64)
    row("PyTorch, `generate`: seconds to export", {"": time.process_time() - start}, suffix=" s")
    runs = {"exported": program.module(), "onnxruntime": example.in_onnxruntime(program)}
    ratios = {}
    with torch.no_grad():
        for name, run in runs.items():
            assert torch.equal(run(prompt), generator(prompt))
            ratios[name] = ratio(lambda run=run: run(prompt), lambda: generator(prompt), rounds=3)
    row("PyTorch, `generate`: processor time over eager", ratios)


if __name__ == "__main__":
    main()
