"""The constructors of generators and their `seed` methods, where a seed is traced or left out."""

from __future__ import annotations

import copy
import functools
import operator
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

import numpy as np

from converter.errors import StagingError
from converter.runtime.control.branching import splitting
from converter.runtime.core.context import Runtime
from converter.runtime.core.number_arguments import REFUSALS
from converter.runtime.core.session import state
from converter.runtime.library.calling import calls, registry
from converter.runtime.library.numpy import real_arrays
from converter.runtime.library.random import generators, outside, states
from converter.runtime.library.random.draws import seeds
from converter.runtime.library.random.generators import StagedGenerator
from converter.runtime.library.stdlib import algorithms
from converter.runtime.values import kinds
from converter.runtime.values.number import sized
from converter.runtime.values.numpy_array.operands import framework_among, operand_of
from converter.runtime.values.one_of import OneOf
from converter.sizes import dims
from converter.state import log

Sequence = np.random.SeedSequence
#: What gives the words of each bit generator, from the mixer of a seed sequence.
_STARTS: dict[type, Callable[..., Any]] = {
    np.random.PCG64: seeds.congruential,
    np.random.PCG64DXSM: seeds.congruential,
    np.random.SFC64: seeds.sfc64,
    np.random.Philox: seeds.philox,
    np.random.MT19937: seeds.twister,
}


class StagedSeeds(kinds.Staged):
    """A `SeedSequence`."""

    python_type, is_sealed = Sequence, True

    def __init__(self, entropy: Any, spawn_key: tuple[Any, ...], mixer: Any, spawned: Any) -> None:
        self.backend = state.session.backends.tracing()[0]
        #: None for the system's, which is too wide for a traced int.
        self.entropy = entropy
        self.spawn_key, self.mixer = spawn_key, mixer
        #: An array of one item, so that loops and branches follow it.
        self.spawned = spawned

    def fields(self) -> Iterable[Any]:
        return self.entropy, self.spawn_key, self.mixer, self.spawned

    def truth(self) -> Any:
        return True

    def passed_to(self, callee: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.refuse(f"passing it to `{getattr(callee, '__name__', 'code that is not converted')}`")


def attribute(runtime: Runtime, sequence: StagedSeeds, name: str) -> Any:
    getattr(Sequence, name)
    if name == "spawn_key" or name == "entropy" and sequence.entropy is not None:
        return getattr(sequence, name)
    if name == "pool_size":
        return sequence.mixer.shape[0] - 2
    if name == "n_children_spawned":
        return runtime.call(int)(runtime.call(operator.getitem)(sequence.spawned, 0))
    if name in ("spawn", "generate_state"):
        method: Any = _children if name == "spawn" else _generate_state
        return functools.partial(method, runtime, sequence)
    sequence.refuse(f"`.{name}`")


def _generate_state(
    runtime: Runtime, sequence: StagedSeeds, n_words: Any, dtype: Any = np.uint32
) -> Any:
    is_wide = Sequence(0).generate_state(1, dtype).itemsize == 8
    return algorithms.run(runtime, seeds.generated, sequence.mixer, n_words, is_wide)


def _children(runtime: Runtime, parent: StagedSeeds, n_children: Any) -> list[StagedSeeds]:
    count = len(Sequence(0).spawn(_constant(n_children, parent, "a traced number of children")))
    made = algorithms.run(runtime, seeds.children, parent.mixer, parent.spawned, count)
    found = [
        StagedSeeds(parent.entropy, (*parent.spawn_key, index), mixer, _counter(runtime, 0))
        for index, mixer in made
    ]
    return log.made([*map(log.made, found)])  # type: ignore[no-any-return]


def _counter(runtime: Runtime, first: Any) -> Any:
    return runtime.call(np.array)((first,), np.int64)


def spawn(runtime: Runtime, generator: StagedGenerator, n_children: Any) -> Any:
    """For a `Generator` or a bit generator."""
    real, block = generator.real, log.block()
    if real is not None and not outside.is_outside(real) and not (block and block.is_outer(real)):
        # It needs only the seed sequence. Unconverted code may not reach a state that is traced.
        sequence = states.source_of(real).seed_seq
        twin = copy.deepcopy(real, {id(sequence): sequence})
        return calls.as_usual(runtime, twin.spawn)(n_children)
    if generator.seeds is None:
        generator.refuse("`spawn` with no seed sequence that is traced too")
    sequences = _children(runtime, generator.seeds, n_children)
    sources = (_bit_generator(generator.source_kind, runtime, each) for each in sequences)
    return log.made([_on_bits_of(runtime, generator.python_type, each) for each in sources])


# What is made of a seed


def _is_traced(value: Any) -> bool:
    return framework_among((value,)) is not None


def _example(value: Any) -> Any:
    """A constant of its type, on which the real class raises what it would for the value."""
    if not _is_traced(value):
        return value
    if type(value := kinds.current(value)) in (list, tuple):
        return type(value)(map(_example, value))
    if type(value) is StagedGenerator:
        return states.made(value.python_type, value.source_kind)
    if type(value) is StagedSeeds:
        return Sequence(0)
    framework = real_arrays.tracing()
    assert framework is not None
    operand = operand_of(framework, value)
    shape = [dims.example(size) if dims.is_whole(size) else 2 for size in operand.shape]
    return operand.weak(4) if operand.weak else np.full(shape, 4, operand.dtype)[()]


def _pieces(runtime: Runtime, value: Any) -> Iterator[Any]:
    """Traced integers and vectors, and constant words."""
    if type(value := kinds.current(value)) in (list, tuple):
        for item in value:
            yield from _pieces(runtime, item)
    elif _is_traced(value):
        yield runtime.call(np.ravel)(value) if runtime.call(np.ndim)(value) else value
    else:
        yield from np.random.bit_generator._coerce_to_uint32_array(value)  # type: ignore[attr-defined]


def _entropy(runtime: Runtime, draw: Callable[..., Any], *args: Any) -> Any:
    source = outside.entropy()
    bits = states.WORDS[source.source_kind].bits(source.parts[0])
    return algorithms.run(runtime, draw, bits, *args)


def _sequence(
    runtime: Runtime,
    entropy: Any = None,
    *,
    spawn_key: Any = (),
    pool_size: Any = 4,
    n_children_spawned: Any = 0,
) -> StagedSeeds:
    entropy = _entropy(runtime, seeds.fresh_int) if entropy is None else entropy
    key, pool_size = runtime.call(tuple)(spawn_key), sized.fixed(pool_size)
    if _is_traced(pool_size) or type(key) is not tuple:
        raise StagingError(
            "A `SeedSequence` needs a constant `pool_size`, and a key of one length."
        )
    pieces = tuple(_pieces(runtime, entropy)), tuple(_pieces(runtime, key))
    mixer = algorithms.run(runtime, seeds.mixer_of, *pieces, int(pool_size))
    made = StagedSeeds(entropy, key, mixer, _counter(runtime, n_children_spawned))
    return log.made(made)  # type: ignore[no-any-return]


def _as_sequence(runtime: Runtime, seed: Any) -> StagedSeeds:
    if type(seed) is StagedSeeds:
        return seed
    if type(seed) is Sequence:
        return _sequence(runtime, seed.entropy, spawn_key=seed.spawn_key, pool_size=seed.pool_size)
    made = _sequence(runtime, _entropy(runtime, seeds.fresh, 2) if seed is None else seed)
    made.entropy = seed
    return made


def _made(kind: type, source_kind: type, sequence: Any, *parts: Any) -> StagedGenerator:
    made = StagedGenerator(state.session.backends.tracing()[0], kind, source_kind, *parts)
    made.seeds = sequence
    return log.made(made)  # type: ignore[no-any-return]


def _bit_generator(kind: type, runtime: Runtime, seed: Any = None, *rest: Any) -> StagedGenerator:
    sequence = _as_sequence(runtime, seed)
    words = algorithms.run(runtime, _STARTS[kind], sequence.mixer, *rest)
    return _made(kind, kind, None if type(seed) is Sequence else sequence, words)


def _philox(runtime: Runtime, seed: Any = None, counter: Any = None, key: Any = None) -> Any:
    kind: Any = np.random.Philox
    counter, key = (
        value if value is None or _is_traced(value) else kind(**{name: value}).state["state"][name]
        for name, value in {"counter": counter, "key": key}.items()
    )
    if key is None:
        return _bit_generator(kind, runtime, seed, counter)
    return _made(kind, kind, None, algorithms.run(runtime, seeds.philox, None, counter, key))


def _on_bits_of(runtime: Runtime, kind: type, source: StagedGenerator) -> StagedGenerator:
    spare = [runtime.call(np.zeros)(2)] if kind in states.SPARES else []
    return _made(kind, source.source_kind, source.seeds, source.parts[0], *spare)


def _generator(runtime: Runtime, bit_generator: StagedGenerator) -> StagedGenerator:
    return _on_bits_of(runtime, np.random.Generator, bit_generator)


def _default_rng(runtime: Runtime, seed: Any = None) -> StagedGenerator:
    if type(seed) is not StagedGenerator:
        seed = _bit_generator(np.random.PCG64, runtime, seed)
    return seed if seed.python_type is np.random.Generator else _generator(runtime, seed)


def _twister(runtime: Runtime, kind: type, source_kind: type, seed: Any) -> StagedGenerator:
    words = runtime.call(np.zeros)(states.WORDS[source_kind].size, np.uint32)
    made = _made(kind, source_kind, None, words, runtime.call(np.zeros)(2))
    reseed(runtime, made, seed)
    return made


def _random_state(runtime: Runtime, seed: Any = None) -> StagedGenerator:
    if type(seed) is StagedGenerator:
        return _on_bits_of(runtime, np.random.RandomState, seed)
    return _twister(runtime, np.random.RandomState, np.random.MT19937, seed)


def _pythons(runtime: Runtime, x: Any = None) -> StagedGenerator:
    return _twister(runtime, random.Random, random.Random, x)


def reseed(runtime: Runtime, generator: StagedGenerator, /, *args: Any, **kwargs: Any) -> None:
    """The `seed` method of a `RandomState` or a `Random`."""
    real = states.made(generator.python_type, generator.source_kind)
    if generator.source_kind not in (np.random.MT19937, random.Random):
        generator.refuse(f"`seed` on {generator.source_kind.__name__}")
    real.seed(*map(_example, args), **{name: _example(x) for name, x in kwargs.items()})
    seed = args[0] if args else kwargs.get("seed", kwargs.get("a"))
    words, spare = generator.parts
    if seed is None:
        algorithms.run(runtime, seeds.seed_from_entropy, words, _entropy(runtime, seeds.fresh, 2))
    elif not _is_traced(seed):
        runtime.call(np.copyto)(
            words, states.WORDS[generator.source_kind].read(states.source_of(real))
        )
    elif generator.python_type is np.random.RandomState:
        algorithms.run(runtime, seeds.seed_legacy, words, _legacy_key(runtime, generator, seed))
    elif type(_example(seed)) is float:
        reseed(runtime, generator, _constant(seed, generator, "a traced float as its seed"))
    else:
        algorithms.run(runtime, seeds.seed_pythons, words, seed)
    runtime.call(np.copyto)(spare, 0.0)


def _legacy_key(runtime: Runtime, generator: StagedGenerator, seed: Any) -> Any:
    key = runtime.call(np.asarray)(seed)
    shape = [sized.fixed(size) for size in key.shape]
    if _is_traced(shape):
        generator.refuse("a seed of traced length")
    key = runtime.call(np.reshape)(key, shape)
    return key if type(seed) in (list, tuple) else runtime.call(np.squeeze)(key)


def _constant(value: Any, owner: kinds.Staged, use: str) -> Any:
    """Refuses a traced value, unless `function` can make a constant of its arguments."""

    def known(args: Any, _: Any) -> Any:
        return owner.refuse(use) if _is_traced(args[0]) else args[0]

    try:
        return known((sized.fixed(value),), {})
    except StagingError as error:
        if state.session.number_arguments is None:
            raise
        return state.session.number_arguments.retry(error, known, (value,), {})


# Which calls are staged


def _construct(callee: Any, rule: Any, runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    given = [*args, *map(kinds.current, kwargs.values())]
    if OneOf in map(type, given):

        def again(*known: Any) -> Any:
            named = dict(zip(kwargs, known[len(args) :], strict=True))
            return runtime.call(callee)(*known[: len(args)], **named)

        return splitting.over_choices(again, given)
    if not generators.can_stage():
        return _without_staging(callee, runtime, *args, **kwargs)
    args, kwargs = tuple(map(_lent, args)), {name: _lent(x) for name, x in kwargs.items()}
    given = [*args, *kwargs.values()]
    seeding = [*args[:1], *args[2:], *(kwargs.get(name) for name in _SEEDS)]
    has_no_seed = all(value is None for value in seeding)
    if _is_traced(given) or has_no_seed and state.session.is_hosted:
        callee(*map(_example, args), **{name: _example(x) for name, x in kwargs.items()})
        return rule(runtime, *args, **kwargs)
    made = calls.past_interceptor(runtime, callee)(*args, **kwargs)
    if not state.is_compiling and any(b.serves_later_calls() for b in runtime.backends.tracing()):
        _note_entropy(made, has_no_seed)
    return made


#: The names that the constructors have for a seed.
_SEEDS = "seed", "entropy", "key", "x", "bit_generator"


def _lent(value: Any) -> Any:
    """A generator that is made on outside bits must move those."""
    value = kinds.current(value)
    is_input = state.session.is_hosted and generators.is_real(value) and outside.is_outside(value)
    return outside.stand_in(value) if is_input else value


def _note_entropy(made: Any, has_no_seed: bool) -> None:
    """What comes from the system's entropy would be the same in each call of a kept trace."""
    source = states.source_of(made)
    entropy = getattr(getattr(source, "seed_seq", source), "entropy", None)
    known = state.session.table(_note_entropy, set[int])
    if has_no_seed and type(entropy) is int:
        known.add(entropy)
    if has_no_seed or type(entropy) is int and entropy in known:
        outside.unseeded()[id(source)] = source


def _without_staging(callee: Any, runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    """The call may still work: `function` can make a constant of the seed."""
    if not _is_traced([*args, *kwargs.values()]):
        return NotImplemented
    try:
        return calls.past_interceptor(runtime, callee)(*args, **kwargs)
    except REFUSALS:
        _refuse_seed(callee.__name__)


def _refuse_seed(name: str) -> NoReturn:
    raise StagingError(
        f"`{name}` is given a traced seed, which needs JAX with 64-bit types. Turn those on, or "
        'use `converter.function(f, framework="jax")`, or make the seed a constant.'
    ) from None


@registry.method_interceptor(np.random.RandomState, random.Random)
def _method(runtime: Runtime, real: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    if name != "seed":
        return NotImplemented
    return _without_staging(real.seed, runtime, *args, **kwargs)


registry.interceptor(np.random.seed)(functools.partial(_without_staging, np.random.seed))
_RULES: dict[Any, Callable[..., Any]] = {
    **{kind: functools.partial(_bit_generator, kind) for kind in _STARTS},
    np.random.Philox: _philox,
    Sequence: _sequence,
    np.random.default_rng: _default_rng,
    np.random.Generator: _generator,
    np.random.RandomState: _random_state,
    random.Random: _pythons,
}
for _callee, _rule in _RULES.items():
    registry.interceptor(_callee)(functools.partial(_construct, _callee, _rule))
