"""What a compiled call reads is never stale, and what it writes is written on every call."""

import collections
import dataclasses
import functools
import random
import types

import numpy as np
import pytest
from frameworks_for_function import plain
from indirect_holders import Held, every_route

from converter import StagingError, function
from converter.tracing import TensorSpec, type_of

OFFSET = 0


def offset():
    return OFFSET


def test_globals_and_closures_are_never_stale(xp, monkeypatch):
    scale, weights = 1, {"w": xp.array(1)}
    compiled = function(lambda x: x * scale * weights["w"] + offset())
    x = xp.array(1)
    assert plain(compiled(x)) == 1
    weights["w"] = xp.array(2)
    assert plain(compiled(x)) == 2 and compiled.trace_count == 1
    scale = 3
    assert plain(compiled(x)) == 6
    monkeypatch.setitem(globals(), "OFFSET", 10)
    assert plain(compiled(x)) == 16
    assert compiled.retraces == ["`scale` was 1 and is 3", "`OFFSET` was 0 and is 10"]


class Model:
    bias = 0

    def __init__(self, weight):
        self.weight, self.training, self.history = weight, True, []

    @property
    def rate(self):
        return 2 if self.training else 1

    def __call__(self, x):
        return x * self.weight * self.rate + self.bias


def test_attributes_are_never_stale_and_unread_ones_do_not_matter(xp, monkeypatch):
    model, x = Model(xp.array(1)), xp.array(1)
    compiled = function(lambda model, x: model(x))
    assert plain(compiled(model, x)) == 2
    model.weight, model.note = xp.array(3), "unread"
    model.history.append(1)
    assert plain(compiled(model, x)) == 6 and compiled.trace_count == 1
    model.training = False
    assert plain(compiled(model, x)) == 3
    assert compiled.retraces == ["`model.training` was True and is False"]
    monkeypatch.setattr(Model, "bias", 10)
    assert plain(compiled(model, x)) == 13
    model.bias = 20
    assert plain(compiled(model, x)) == 23


def test_other_ways_to_reach_state(on_jax, monkeypatch):
    settings, x = types.ModuleType("settings"), on_jax.array(0)
    settings.__file__, settings.value = __file__, 1
    space, table = types.SimpleNamespace(value=1), np.ones(1)
    many, slotted = list(range(20)), dataclasses.make_dataclass("S", ["value"], slots=True)(1)
    partial = functools.partial(lambda box: box[0], box := [1])
    model, name = Model(x), "history"
    model.history = 1
    cases = [
        (lambda x: x + settings.value, lambda: setattr(settings, "value", 2)),
        (lambda x: x + space.value, lambda: setattr(space, "value", 2)),
        (lambda x: x + table[0], lambda: table.fill(2)),
        (lambda x: x + many[1], lambda: many.insert(1, 2)),
        (lambda x: x + slotted.value, lambda: setattr(slotted, "value", 2)),
        (lambda x: x + partial(), lambda: box.insert(0, 2)),
        (lambda x: x + getattr(model, name), lambda: setattr(model, name, 2)),
        (lambda x: x + offset() + 1, lambda: monkeypatch.setitem(globals(), "offset", lambda: 1)),
    ]
    for original, change in cases:
        compiled = function(original)
        assert (compiled(x), compiled(x), compiled.trace_count) == (1, 1, 1)
        change()
        assert compiled(x) == 2


def test_a_new_closure_of_the_same_code_needs_no_new_trace(xp):
    def adder(amount):
        return lambda x: x + amount

    apply = function(lambda f, x: f(x))
    assert [plain(apply(adder(xp.array(n)), xp.array(1))) for n in (1, 2)] == [2, 3]
    assert apply.trace_count == 1


def test_a_dict_is_reordered_on_every_call(xp):
    recent = collections.OrderedDict(a=1, b=2, c=3)

    @function
    def use_oldest(x):
        key = next(iter(recent))
        recent.move_to_end(key)
        return x * recent[key]

    assert [float(use_oldest(xp.array(1.0))) for _ in range(4)] == [1, 2, 3, 1]
    assert list(recent) == ["b", "c", "a"]


def test_writes_are_made_on_every_call(xp):
    calls = xp.array(0)

    @function
    def step(model, seen, x):
        nonlocal calls
        calls = calls + 1
        if x > 0:
            model.weight = model.weight + x
        seen["last"] = x * 2
        return model

    model, seen = Model(xp.array(0)), {"last": xp.array(0)}
    for value in (1, -5, 2):
        assert step(model, seen, xp.array(value)) is model
    assert [plain(model.weight), plain(seen["last"]), plain(calls)] == [3, 4, 3]
    assert step.trace_count == 1


def test_python_state_that_it_changes_is_right_at_the_cost_of_traces(xp):
    @function
    def note(model, x):
        model.history.append(x + len(model.history))

    model = Model(None)
    for _ in range(3):
        note(model, xp.array(1))
    assert list(map(plain, model.history)) == [1, 2, 3]
    assert note.retraces[-1].startswith("`model.history` was list of")


def test_objects_that_are_one_stay_apart_from_objects_that_are_two(on_jax):
    @function
    def write_then_read(first, second):
        first["x"] = first["x"] + 1
        return second["x"]

    one, two, three = ({"x": on_jax.array(0)} for _ in range(3))
    assert (write_then_read(one, two), write_then_read(three, three)) == (0, 1)
    assert (write_then_read(one, two), one["x"]) == (0, 2)
    look_up = function(lambda key, table: table.get(key, 0))
    first, second = Model(None), Model(None)
    table = {first: on_jax.array(5)}
    assert (look_up(first, table), look_up(second, table)) == (5, 0)


Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True)
class Frozen:
    value: object


def test_results_are_built_anew_for_each_call(xp):
    @function
    def build(given):
        x, shared = given.value.first, []
        return Pair(Frozen(x + 1), {"a": shared, "b": shared}), Model(x * 2), None, given

    given = Frozen(Pair(xp.array(1), "text"))
    first, (pair, model, nothing, same) = build(given), build(given)
    assert [plain(pair.first.value), plain(model.weight), nothing] == [2, 2, None]
    assert pair.second["a"] is pair.second["b"] is not first[0].second["a"]
    assert same is given and model is not first[1] and build.trace_count == 1


def test_what_cannot_be_built_again_is_refused_or_traced_again(on_jax):
    with pytest.raises(StagingError, match="makes a function that holds traced values"):
        function(lambda x: lambda: x)(on_jax.array(1))
    make = function(lambda x: random.Random(0))
    assert make(on_jax.array(1)) is not make(on_jax.array(1))
    assert "makes a Random" in make.retraces[0]


def test_state_outside_the_framework_is_refused(xp):
    items = iter([1, 2])
    for original, name in [
        (lambda x: x + random.random(), "random"),
        (lambda x: x + next(items), "items"),
    ]:
        with pytest.raises(StagingError, match=f"(changes the state of|draws from) `{name}`"):
            function(original)(xp.array(1))


def test_a_failed_trace_leaves_no_traced_value_behind(xp):
    @function
    def fail(model):
        model.weight = model.weight + 1
        raise KeyError

    model = Model(xp.array(1))
    with pytest.raises(KeyError):
        fail(model)
    assert plain(model.weight) == 2


def test_print_happens_on_every_call(on_jax, capsys):
    @function
    def greet(x):
        print("hello")
        return x

    greet(on_jax.array(1)), greet(on_jax.array(1))
    on_jax.jax.effects_barrier()
    assert capsys.readouterr().out == "hello\n" * 2


def test_a_declared_trace_type_says_which_python_values_matter(on_jax):
    class Named(Model):
        def __trace_type__(self):
            return type_of(self.weight)

    compiled = function(lambda model: model.weight + len(model.label[:0]))
    for value, label in [(1, "a"), (2, "b")]:
        model = Named(on_jax.array(value))
        model.label = label
        assert compiled(model) == value
    assert compiled.trace_count == 1 and type_of(model) == TensorSpec([], "float32")


def test_numpy_arguments_are_inputs_beside_a_frameworks_arrays(on_jax, on_tensorflow):
    for framework in (on_jax, on_tensorflow):
        add = function(lambda x, y: x + y)
        assert [plain(add(framework.array([1]), np.float32([n]))) for n in (1, 2)] == [[2], [3]]
        assert add.trace_count == 1


def test_a_torch_module_trains_as_it_does_eagerly(on_torch):
    torch = on_torch.torch

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))

        def forward(self, x):
            y = self.layers(x)
            return y.square().sum() if x.sum() > 0 else y.abs().sum()

    class Compiled(Net):
        forward = function(Net.forward)

    def train(kind):
        torch.manual_seed(0)
        net, losses = kind(), []
        optimizer = torch.optim.SGD(net.parameters(), 0.1)
        for sign in (1, -1, 1):
            optimizer.zero_grad()
            losses.append(net(sign * torch.rand(4, 2)))
            losses[-1].backward()
            optimizer.step()
        net.layers[0].weight = torch.nn.Parameter(torch.ones(2, 2))
        losses.append(net(torch.rand(4, 2)))
        return losses, net.eval()(torch.rand(4, 2)), net.state_dict()

    torch.testing.assert_close(train(Compiled), train(Net), atol=1e-4, rtol=1e-3)
    assert Compiled.forward.trace_count == 2


def test_torch_writes_in_place_and_compiles_with_its_default_back_end():
    torch = pytest.importorskip("torch")

    @function
    def bump(x, y):
        x += 1
        return y * 2

    x, y = torch.zeros(2), torch.zeros(2)
    assert (plain(bump(x, y)), plain(bump(x, x)), plain(x)) == ([0, 0], [4, 4], [2, 2])


def test_a_torch_write_reaches_a_view_among_the_arguments(on_torch):
    @function
    def bump(x, y):
        if x.sum() > 0:
            x += 1
        return y * 1

    x = on_torch.array([1])
    assert (plain(bump(x, x.clone())), plain(bump(x, x[:]))) == ([1], [3])
    assert "share memory" in bump.retraces[0]


def test_a_compiled_forward_can_be_exported_and_transformed(on_torch):
    torch = on_torch.torch

    class Magnitude(torch.nn.Module):
        @function
        def forward(self, x):
            return x if x > 0 else -x

    x = torch.tensor(2.0)
    assert torch.export.export(Magnitude(), (x,)).module()(-x) == 2
    assert torch.func.grad(Magnitude())(-x) == -1


def test_jaxs_own_caches_hold_nothing_from_another_trace(on_jax):
    jax, weight, scale = on_jax.jax, on_jax.array(2), 1

    def body(total, x):
        return total + x * weight * scale, None

    helper = jax.jit(lambda x: x * weight)
    compiled = function(lambda xs: helper(jax.lax.scan(body, weight * 0, xs)[0]))
    assert compiled(on_jax.array([1, 2])) == 12
    scale = 10
    assert compiled(on_jax.array([1, 2])) == 120 and helper(weight) == 4


def test_keras_layers_are_built_trained_and_replaced(on_tensorflow):
    tf, keras = on_tensorflow.tf, pytest.importorskip("keras")

    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = keras.layers.Dense(1, kernel_initializer="ones", use_bias=False)

        def call(self, x):
            return self.dense(x) if tf.reduce_sum(x) > 0 else -self.dense(x)

    net, optimizer, x = Net(), keras.optimizers.SGD(0.25), tf.ones((1, 1))

    @function
    def train(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(net(x))
        optimizer.apply(tape.gradient(loss, net.trainable_variables), net.trainable_variables)
        return loss

    assert [plain(train(x)) for _ in range(4)] == [1, 0.75, 0.5, 0.25]
    assert train.trace_count == 2
    predict = function(lambda net, x: net(x))
    assert plain(predict(net, x)) == [[0]]
    net.dense.kernel.assign([[5]])
    assert plain(predict(net, x)) == [[5]] and predict.trace_count == 1
    net.dense.activation = tf.negative
    assert plain(predict(net, x)) == [[-5]]


def test_tensorflow_modules_and_variables(on_tensorflow):
    tf = on_tensorflow.tf

    class Counter(tf.Module):
        def __init__(self):
            self.counts, self.steps = {"all": tf.Variable(0.0)}, [tf.constant(1.0)]

        @function
        def count(self):
            return self.counts["all"].assign_add(self.steps[0]) + 0

    first, second = Counter(), Counter()
    assert [plain(each.count()) for each in (first, first, second)] == [1, 2, 1]
    first.steps[0], first.counts["all"] = tf.constant(5.0), tf.Variable(10.0)
    assert plain(first.count()) == 15


def test_nnx_modules_train_as_they_do_eagerly(on_jax):
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)  # It may lag behind JAX.
    optax = pytest.importorskip("optax")

    def step(model, optimizer, x):
        loss, gradients = nnx.value_and_grad(lambda model: (model(x) ** 3).sum())(model)
        optimizer.update(model, gradients)
        return loss

    def train(step):
        rngs = nnx.Rngs(0)
        layers = (
            nnx.Linear(2, 2, use_bias=False, rngs=rngs),
            nnx.BatchNorm(2, rngs=rngs),
            nnx.Dropout(0.5, rngs=rngs),
        )
        model = nnx.Sequential(*layers)
        optimizer = nnx.Optimizer(model, optax.adam(0.1), wrt=nnx.Param)
        x = on_jax.array([[1, 2], [3, 5], [0, 9]])
        losses = [step(model, optimizer, x) for _ in range(3)]
        return [*losses, model(x).sum(), layers[1].mean[...].sum()]

    compiled = function(step)
    np.testing.assert_allclose(train(compiled), train(step), rtol=1e-3, atol=1e-4)
    assert compiled.trace_count == 1


def test_equinox_modules_go_in_and_come_out(on_jax):
    eqx, jax = pytest.importorskip("equinox"), on_jax.jax

    def step(model, x):
        gradients = eqx.filter_grad(lambda model: model(x).sum())(model)
        return eqx.apply_updates(model, gradients)

    compiled, x = function(step), on_jax.array([1, 2])
    ours = theirs = eqx.nn.MLP(2, 1, 3, 1, key=jax.random.key(0))
    for _ in range(3):
        ours, theirs = compiled(ours, x), step(theirs, x)
    np.testing.assert_allclose(ours(x), theirs(x), rtol=1e-4)
    assert compiled.trace_count <= 2


@every_route()
def test_an_object_that_is_held_indirectly_is_not_stale(on_jax, hold, get):
    holder = hold(counter := Held())
    scaled = function(lambda x: x * get(holder).count)
    assert scaled(on_jax.array(1)) == 1
    counter.count = 5
    assert scaled(on_jax.array(1)) == 5


@pytest.mark.parametrize("atom", [1.5, 2, "text", b"bytes", 1j])
def test_a_subclass_of_an_atom_comes_back_with_its_attributes(on_jax, atom):
    kind = type("Marked", (type(atom),), {})

    @function
    def marked(x):
        made = kind(atom)
        made.value = x * 2
        return made

    results = [marked(on_jax.array(x)) for x in (1, 2)]
    assert [(type(r), r, r.value) for r in results] == [(kind, atom, 2), (kind, atom, 4)]
    assert marked.trace_count == 1


def test_a_masked_argument_keeps_its_mask(on_jax):
    total = function(lambda x, values: x * float(values.sum()))
    for mask, expected in ([0, 0], 3), ([0, 1], 1):
        assert total(on_jax.array(1), np.ma.array([1.0, 2.0], mask=mask)) == expected


def test_a_call_that_makes_a_tensorflow_variable_runs_uncompiled(on_tensorflow):
    compiled = function(lambda x: on_tensorflow.tf.Variable(2.0) * x)
    assert [plain(compiled(on_tensorflow.array(x))) for x in (1, 2)] == [2, 4]
    assert "uncompiled" in compiled.retraces[0]
