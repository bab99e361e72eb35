"""Operators on lengths that depend on data. Each is tried on an empty case too."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import rnn
from torch_tracers import assert_same, assert_serves, assert_stages, compiled, inference_program

from converter import StagingError, convert

X = torch.arange(1.0, 7.0)
CASES = X, X * torch.tensor([1, -1, 1, -1, 1, 1]), X * torch.tensor([-1, 1, -1, -1, -1, -1]), -X


def count(x):
    return int((x > 0).sum())


def attends(queries, keys, mask=None, **options):
    queries, keys = (torch.stack([x, x * x], -1).sin()[None, None] for x in (queries, keys))
    return F.scaled_dot_product_attention(queries, keys, keys + 1, mask, **options)


OPERATIONS = {
    "size plus a tuple": lambda x: x.new_ones(x.shape[:1] + (count(x),)),
    "tuple plus a size": lambda x: x.new_ones((count(x),) + x.shape),
    "new size": lambda x: x.new_ones(torch.Size([count(x), 2])),
    "range as an index": lambda x: x[range(1, count(x), 2)],
    "unfold": lambda x: x.unfold(0, count(x) + 1, 2),
    "one_hot": lambda x: F.one_hot(x[x > 0].long()),
    "linspace": lambda x: torch.linspace(-1, 2, count(x)),
    "linspace of ints": lambda x: torch.linspace(-3.7, 5.9, count(x), dtype=torch.int64),
    "complex linspace": lambda x: torch.linspace(0, 1j, count(x)),
    "roll": lambda x: x[x > 0].roll(1),
    "logsumexp": lambda x: x[x > 0].logsumexp(0),
    "cdist": lambda x: torch.cdist(x[x > 0, None], x[:, None]),
    "split evenly": lambda x: [piece.sum() for piece in x[x > 0].split(2)],
    "split by a traced size": lambda x: len(x.split(count(x) - 1)),
    "chunk": lambda x: [len(piece) for piece in x[x > 0].chunk(3)],
    "unbind": lambda x: [2 * row for row in torch.outer(x, x[x > 0]).unbind(1)],
    "piece by index": lambda x: x[x > 0].split(3)[1],
    "split by a list": lambda x: [p.prod() for p in x.split((x[x > 0] > 0).long().tolist())],
    "sorted list": lambda x: sorted((-x[x > 0]).tolist()),
    "no keys": lambda x: attends(x, x[x > 0]),
    "no queries": lambda x: attends(x[x > 0], x, (x > 1)[None]),
    "mask of its own size": lambda x: attends(x, x[x > 0], x[None, : count(x)] != 3),
    "mask that may not fit": lambda x: attends(x, x[x.abs() > 0], x[None, x > 0] != 3),
    "traced is_causal": lambda x: attends(x, x, is_causal=count(x) > 2),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operator(name):
    assert_serves(OPERATIONS[name], *CASES, capacity=8)


def suppresses(x):
    rest, total = x[x > 0], x.new_zeros(())
    while len(rest) > 0:
        total = total + rest[0]
        rest = rest[1:][rest[1:] > rest[0] + 1]
    return total


def collects_a_tuple(x):
    scores = ()
    while x.abs().sum() < 50:
        x = 2 * x + 1
        scores += (x,)
    return torch.stack((x,) + scores)


def collects_slices(x):
    return [x[: int(length)] for length in x[x > 0]]


def joins_pieces(x):
    lengths = (x[x > 0] > 2).long() + 1
    whole = x.repeat(2)[: lengths.sum()]
    pairs = zip(
        whole.split(lengths.tolist()), torch.split(whole + 1, lengths.tolist()), strict=True
    )
    return torch.cat([first.softmax(0) * second for first, second in pairs])


def joins_tails(x):
    tails, rest = [x], x[x > 0]
    while len(rest) > 0:
        tails.append(2 * rest)
        rest = rest[1:]
    return torch.cat(tails)


def pads_slices(x):
    return rnn.pad_sequence(collects_slices(x), padding_value=-1.0, padding_side="left")


def slides_a_window(x):
    cache, seen = x[:2], 2
    while cache.sum() < 30 and seen < 8:
        mask = torch.ones(1, 4 if seen >= 4 else seen + 1, dtype=torch.bool)
        keys = torch.cat([cache, cache.sum(0, True)])
        cache, seen = (
            torch.cat([cache, 9 * attends(keys[-1:], keys, mask)[0, 0, 0, :1]])[-3:],
            seen + 1,
        )
    return cache


@pytest.mark.parametrize(
    "function",
    [suppresses, collects_a_tuple, collects_slices, joins_pieces, pads_slices, slides_a_window],
)
def test_a_loop(function):
    assert_serves(function, *CASES, 9 * X.sign(), capacity=16)


def test_a_list_of_tensors_that_outgrow_their_room():
    def repeats(x):
        return [x.repeat(int(times)) for times in x[x > 0]]

    run = inference_program(repeats, X, capacity=16).module()
    with pytest.raises(RuntimeError, match="capacity"):
        run(X)


class Over(nn.Module):
    def __init__(self, layer, run):
        super().__init__()
        self.layer, self.run = layer, run

    def forward(self, *args):
        return self.run(self.layer, *args)


LAYERS = {
    "LSTM": lambda: nn.LSTM(2, 4, 2, bidirectional=True, proj_size=3, batch_first=True),
    "GRU": lambda: nn.GRU(2, 3, bias=False, batch_first=True),
    "RNN": lambda: nn.RNN(2, 3, nonlinearity="relu", batch_first=True),
}


def over_repeated_frames(layer, frames, durations):
    return layer(frames.repeat_interleave(durations, 1))


def over_packed(layer, frames, lengths):
    packed = rnn.pack_padded_sequence(frames, lengths, batch_first=True, enforce_sorted=False)
    output, last = layer(packed)
    padded = [rnn.pad_packed_sequence(output, total_length=n) for n in (None, frames.shape[1])]
    return output.data, output.batch_sizes, padded, last


@pytest.mark.parametrize("name", ["LSTM", "RNN"])
def test_a_recurrent_layer_over_a_traced_length(name):
    torch.manual_seed(0)
    frames = torch.randn(2, 3, 2)
    durations = torch.tensor([[1, 2, 1], [30, 0, 40], [0, 32, 0], [0, 0, 0]])
    assert_serves(Over(LAYERS[name](), over_repeated_frames), *((frames, n) for n in durations))


@pytest.mark.parametrize("name", ["LSTM", "GRU"])
def test_a_recurrent_layer_over_a_packed_sequence(name):
    torch.manual_seed(0)
    frames = torch.randn(3, 35, 2)
    lengths = torch.tensor([[3, 2, 1], [1, 35, 7], [2, 2, 2], [2, 0, 1]])
    assert_serves(Over(LAYERS[name](), over_packed), *((frames, n) for n in lengths))


def test_lengths_that_must_be_sorted():
    def packs(x, lengths):
        return rnn.pack_padded_sequence(x.view(3, 2), lengths).data

    assert_serves(packs, (X, torch.tensor([3, 1])), (X, torch.tensor([1, 3])))


def test_the_gradient_of_a_packed_layer(tracer):
    torch.manual_seed(0)
    layer = Over(LAYERS["GRU"](), lambda *args: over_packed(*args)[-1])
    frames = torch.randn(2, 4, 2, requires_grad=True)
    assert_stages(tracer, layer, (frames, torch.tensor([4, 2])), (frames, torch.tensor([1, 3])))


def test_a_deep_copy_is_apart_from_its_source(tracer):
    def function(x):
        config = {"ends": x + 1}
        config["pad"] = config["ends"][0]
        copied, again = copy.deepcopy(config), copy.deepcopy(config["ends"])
        again += 5
        return config["ends"], copied["ends"], copied["pad"], again

    assert_stages(tracer, function, X, -X)


def test_a_write_between_deep_copies_of_views_is_refused():
    def function(x):
        whole, part = copy.deepcopy((x, x[:2]))
        whole += 1
        return part * 2

    with pytest.raises(StagingError, match="share its memory"):
        inference_program(function, X)


def test_numpy_of_what_no_input_decides():
    table = torch.linspace(0, 1, 10)

    def function(x):
        step = (10 - torch.searchsorted(table, 0.25)).numpy().item()
        return x * step + float(torch.arange(4).numpy().sum())

    assert_serves(function, X, -X)


def writes_the_tensor(x):
    table = torch.zeros(2)
    array = table.numpy()
    table += 1
    return x + float(array[0])


def writes_the_array(x):
    table = torch.zeros(2)
    table.numpy()[0] = 1
    return x + table[0]


@pytest.mark.parametrize("function", [writes_the_tensor, writes_the_array, lambda x: x.numpy()])
def test_numpy_that_would_be_stale_or_traced_is_refused(function):
    with pytest.raises((StagingError, ValueError), match=r"NumPy was given|read-only|traced value"):
        inference_program(function, X)


def test_a_submodule_that_raises_in_a_block():
    class Fast(nn.Module):
        def forward(self, x):
            raise NotImplementedError

    def falls_back(layer, x):
        if x.sum() > 0:
            try:
                x = layer(x)
            except NotImplementedError:
                x = 2 * x
        return x

    assert_serves(Over(nn.Sequential(Fast()), falls_back), X, -X)


def test_an_operator_is_split_under_compile_too():
    run = compiled(convert(OPERATIONS["logsumexp"]))
    assert_same(list(map(run, CASES)), list(map(OPERATIONS["logsumexp"], CASES)))


@pytest.mark.parametrize(
    "function",
    [lambda x: F.one_hot(x[x > 0]), lambda x: len(x.split(x[x > 0].tolist()))],
    ids=["classes", "sizes"],
)
def test_floats_are_not_taken_for_ints(function):
    with pytest.raises((StagingError, TypeError), match=r"one_hot|must be ints"):
        inference_program(function, X)


def test_pieces_of_a_tensor_that_is_transposed_in_place_are_refused():
    def function(x):
        whole = torch.outer(x[x > 0], x)
        rows = whole.unbind()
        whole.t_()
        return rows[0]

    with pytest.raises(StagingError, match="changed shape in place"):
        inference_program(function, X)


def test_a_deep_copy_keeps_a_tensors_attributes():
    def function(x):
        tagged = x + 1
        tagged.scale = 3
        return x * getattr(copy.deepcopy(tagged), "scale", 1)

    assert_serves(function, X)


def test_a_recurrent_layer_under_autocast_has_eagers_types():
    def types(layer, x):
        with torch.autocast("cpu"):
            return [part.dtype == torch.float32 for part in layer(x[x > 0].view(1, -1, 2))]

    assert_serves(Over(LAYERS["GRU"](), types), X)


def test_batch_sizes_that_are_written_are_read_again():
    def function(x, lengths):
        counts = rnn.pack_padded_sequence(x.view(3, 2), lengths).batch_sizes
        counts -= 1
        return counts[0]

    assert_serves(function, (X, torch.tensor([3, 1])))


def test_an_operator_is_split_on_real_tensors_with_gradients():
    def function(x):
        return x[x > 0].roll(1).sum()

    assert_stages(
        lambda *args: compiled(args[0], backend="eager"),
        function,
        *(x.clone().requires_grad_() for x in CASES),
    )


def test_items_from_before_a_loop_are_joined_with_those_that_vary():
    assert_serves(joins_tails, *CASES, capacity=32)
