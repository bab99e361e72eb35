"""Export a greedy decoder that stops at an end token. It is written as a plain loop.

python examples/greedy_decoder.py
"""

import io

import torch
from torch import nn

from converter import convert

START, END = 1, 0


class GreedyDecoder(nn.Module):
    def __init__(self, vocabulary=8, width=16, max_length=12):
        super().__init__()
        self.embed = nn.Embedding(vocabulary, width)
        self.cell = nn.GRUCell(width, width)
        self.readout = nn.Linear(width, vocabulary)
        self.max_length = max_length

    @convert
    def forward(self, hidden):
        tokens = torch.full((self.max_length,), END)
        token = torch.tensor(START)
        length = 0
        while length < self.max_length:
            hidden = self.cell(self.embed(token), hidden)
            token = self.readout(hidden).argmax()
            if token == END:
                break
            tokens[length] = token
            length += 1
        return tokens, length


def main():
    torch.manual_seed(0)
    model = GreedyDecoder().eval()
    prompts = 4 * torch.randn(8, 16)

    with torch.no_grad():  # For inference: leaves out what only gradients need.
        program = torch.export.export(model, (prompts[0],))
    saved = io.BytesIO()
    torch.export.save(program, saved)
    decode = torch.export.load(saved).module()

    for prompt in prompts:
        tokens, length = decode(prompt)
        eager_tokens, eager_length = model(prompt)
        assert length == eager_length and torch.equal(tokens, eager_tokens)
        print(tokens[:length].tolist())


if __name__ == "__main__":
    main()
