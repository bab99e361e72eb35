"""Exported converted programs against the same written with `torch.cond` and `while_loop`."""

import time

import programs
import torch
from measuring import ratio, row

import converter


def collatz_steps(n):
    def step(n, steps):
        return torch.cond(n % 2 == 0, lambda n: n // 2, lambda n: 3 * n + 1, (n,)), steps + 1

    return torch.while_loop(lambda n, _: n != 1, step, (n, torch.zeros_like(n)))[1]


def relax(matrix, x):
    def step(x, _, count):
        updated = matrix @ x + 1
        return updated, abs(updated - x).max(), count + 1

    start = x, torch.full((), torch.inf), torch.zeros((), dtype=torch.int64)
    return torch.while_loop(lambda _, change, n: ~(change < 1e-4) & (n < 500), step, start)[0]


def exported(function, arguments):
    class Program(torch.nn.Module):
        def forward(self, *arguments):
            return function(*arguments)

    module = torch.export.export(Program(), arguments).module()
    return lambda: module(*arguments)


def main():
    torch.manual_seed(0)
    inputs = {
        collatz_steps: (torch.tensor(77031),),
        relax: (torch.rand(200, 200) / 110, torch.zeros(200)),
    }
    runs = {}
    for by_hand, arguments in inputs.items():
        ours = exported(converter.convert(getattr(programs, by_hand.__name__)), arguments)
        theirs = exported(by_hand, arguments)
        torch.testing.assert_close(ours(), theirs())
        runs[by_hand.__name__] = ratio(ours, theirs, clock=time.perf_counter)
    row("PyTorch, exported: run time over hand-written", runs)


if __name__ == "__main__":
    main()
