"""Exports a Hugging Face model's own `generate`, unmodified, as one graph.

    pip install transformers onnxscript onnxruntime
    python -P examples/export_generate.py

It downloads distilgpt2. `-P` keeps this repository's `transformers` folder off the path.
"""

import io

import torch

from converter import convert


class Generator(torch.nn.Module):
    def __init__(self, model, **options):
        super().__init__()
        self.model, self.options = model, options

    def forward(self, tokens):
        return self.model.generate(tokens, attention_mask=torch.ones_like(tokens), **self.options)


def export(generator, prompt, capacity):
    """A program for prompts of any length, whose texts have at most `capacity` tokens."""
    length = torch.export.Dim("length", min=2, max=capacity // 2)
    with torch.no_grad():
        return torch.export.export(
            convert(generator, capacity=capacity), (prompt,), dynamic_shapes=({1: length},)
        )


def saved_and_loaded(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    return torch.export.load(file).module()


def in_onnxruntime(program):
    import onnxruntime

    model = torch.onnx.export(program, verbose=False).model_proto
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda tokens: torch.from_numpy(session.run(None, {"tokens": tokens.numpy()})[0])


def main():
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
    full_stop = tokenizer.convert_tokens_to_ids(".")
    generator = Generator(model, max_new_tokens=24, eos_token_id=full_stop, pad_token_id=full_stop)
    texts = ["The capital of France is", "A compiler is a program that turns", "She opened the"]
    prompts = [tokenizer(text, return_tensors="pt").input_ids for text in texts]

    program = export(generator, prompts[0], capacity=64)
    runs = {"saved": saved_and_loaded(program), "onnxruntime": in_onnxruntime(program)}
    for prompt in prompts:
        tokens = generator(prompt)
        print(repr(tokenizer.decode(tokens[0])))
        for name, run in runs.items():
            assert torch.equal(run(prompt), tokens), f"{name} differs from eager"
    print(f"The same tokens from: eager, {', '.join(runs)}")


if __name__ == "__main__":
    main()
