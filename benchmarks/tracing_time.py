"""What tracing costs: beside data that it does not read, by depth, and for a real model."""

import jax
import torch
from measuring import ratio, row

from converter import convert
from transformers import BertConfig, BertModel


def writes_beside(unread):
    def fill(a, n):
        for k in range(20):
            if n > k:
                a[k] = len(unread)
        return a

    return lambda: jax.make_jaxpr(lambda *given: convert(fill)(*given))(jax.numpy.zeros(20), 3)


class Gated(torch.nn.Module):
    def __init__(self, depth):
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(4, 4) for _ in range(depth))

    def forward(self, x):
        for layer in self.layers:
            if x.sum() > 0:
                x = layer(x)
        return x


def exporter(module, example):
    return lambda: torch.export.export(module, (example,))


def main():
    small, large = ({key: [key] for key in range(size)} for size in (500, 50_000))
    growth = ratio(writes_beside(large), writes_beside(small), rounds=5)
    row("Time to trace beside 100 times the unread data", {"": growth})

    deep, shallow = (exporter(convert(Gated(depth)), torch.ones(4)) for depth in (32, 8))
    row("Time to export 4 times the layers, each under an `if`", {"": ratio(deep, shallow, 3)})

    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 64}
    bert, tokens = (
        BertModel(BertConfig(num_hidden_layers=2, **sizes)).eval(),
        torch.ones(2, 8).long(),
    )
    ours, plain = exporter(convert(bert), tokens), exporter(bert, tokens)
    row("Time to export a small BERT, over unconverted", {"": ratio(ours, plain, 5)})


if __name__ == "__main__":
    main()
