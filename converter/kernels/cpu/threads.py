"""The threads that share a loop's chunks. They run no Python, so they never need the GIL.

Each takes chunks from a range of its own, so that a sweep finds its data in the same cache as the
last one did, and then helps the others. The caller works too, and waits only for those who joined.
"""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable

from converter.kernels.cpu import libraries, machine
from converter.kernels.cpu.libraries import python_function
from converter.kernels.llvm.sharing import SHARE_OUT, WAITING
from converter.kernels.llvm.text import TRUE, Code, Module, Term, literal, word

_MOST_THREADS = 256
#: How often an idle thread looks for work before it sleeps: for some 100 microseconds.
_SPINS = 8000
#: The words of each thread, which fill a cache line.
_NEXT, _END, _IS_ASLEEP, _LOCK = range(4)
_WORDS = 8
_FLAGS = "threads", "busy", "open", "joined", "round", "sharers", "task", "context", "demand"


def _flag(name: str) -> Term:
    return Term("ptr", f"@{name}")


class _PoolCode(Code):
    def own(self, thread: Term, field: int) -> Term:
        return self.offset(
            self.offset(_flag("lines"), f"[{_WORDS} x i64]", thread), "i64", word(field)
        )

    def read(self, pointer: Term) -> Term:
        return self.let("i64", f"load atomic i64, {pointer} seq_cst, align 8")

    def change(self, how: str, pointer: Term, number: int) -> Term:
        """Gives the old value."""
        return self.let("i64", f"atomicrmw {how} {pointer}, {word(number)} seq_cst")

    def is_set(self, value: Term) -> Term:
        return self.binary("icmp ne", value, 0)

    def spin(self, goes_on: Callable[[Term], Term]) -> None:
        """`goes_on` takes the number of turns so far."""

        def body(state: list[Term], _: object) -> list[Term]:
            if machine.ARCHITECTURE == "x86":
                self.external("void", "llvm.x86.sse2.pause")
            # Whoever it waits for may need this very core.
            is_due = self.binary("icmp eq", self.binary("and", state[0], 1023), 1023)
            self.when(is_due, lambda: self.external("i32", "sched_yield"))
            return [goes_on(state[0]), self.binary("add", state[0], 1)]

        self.repeat(goes_on(word(0)), [word(0)], body)


def _define_work(module: Module) -> None:
    code, thread = _PoolCode(module), Term("i64", "%thread")
    sharers = code.load("i64", _flag("sharers"))
    task, context = (code.load("ptr", _flag(name)) for name in ("task", "context"))

    def drain(distance: Term) -> None:
        owner = code.binary("urem", code.binary("add", thread, distance), sharers)

        def take(*_: object) -> list[Term]:
            chunk = code.change("add", code.own(owner, _NEXT), 1)
            is_real = code.binary("icmp slt", chunk, code.load("i64", code.own(owner, _END)))
            code.when(is_real, lambda: code.do(f"call void {task.name}({context}, {chunk})"))
            return [is_real]

        code.repeat(TRUE, [], take)

    code.when(code.binary("icmp slt", thread, sharers), lambda: code.each(sharers, drain))
    code.do("ret void")
    code.define(f"internal void @work({thread}) noinline")


def _define_worker(module: Module) -> None:
    code, thread = _PoolCode(module), Term("i64", "%thread")
    is_asleep = code.own(thread, _IS_ASLEEP)

    def serve(state: list[Term], _: object) -> list[Term]:
        def is_idle() -> Term:
            return code.binary("icmp eq", code.read(_flag("round")), state[0])

        def wait() -> None:
            lock = code.load("ptr", code.own(thread, _LOCK))
            code.external("i32", "PyThread_acquire_lock", lock, literal(1, "i32"))

        def sleep() -> None:
            code.change("xchg", is_asleep, 1)
            # If work has just come, whoever clears the flag decides whether the lock is released.
            (must_wait,) = code.choose(
                is_idle(),
                lambda: [TRUE],
                lambda: [code.negated(code.is_set(code.change("xchg", is_asleep, 0)))],
            )
            code.when(must_wait, wait)

        code.spin(
            lambda turns: code.binary("and", is_idle(), code.binary("icmp slt", turns, _SPINS))
        )
        code.when(is_idle(), sleep)
        seen = code.read(_flag("round"))
        code.change("add", _flag("joined"), 1)
        code.when(code.is_set(code.read(_flag("open"))), lambda: code.call("void", "work", thread))
        code.change("sub", _flag("joined"), 1)
        return [TRUE, seen]

    code.repeat(TRUE, [word(0)], serve)
    code.do("ret void")
    code.define(f"void @worker({thread})")


def _define_share_out(module: Module) -> None:
    code = _PoolCode(module)
    task, context, chunks = Term("ptr", "%task"), Term("ptr", "%context"), Term("i64", "%chunks")
    sharers = code.intrinsic("smin", code.read(_flag("threads")), chunks)

    def give_range(thread: Term) -> None:
        for field, number in (_NEXT, thread), (_END, code.binary("add", thread, 1)):
            end = code.binary("udiv", code.binary("mul", number, chunks), sharers)
            code.store(end, code.own(thread, field))

    def wake(thread: Term) -> None:
        lock = code.load("ptr", code.own(thread, _LOCK))
        was_asleep = code.is_set(code.change("xchg", code.own(thread, _IS_ASLEEP), 0))
        code.when(was_asleep, lambda: code.external("void", "PyThread_release_lock", lock))

    def is_waiting(turns: Term) -> Term:
        is_due = code.binary("icmp eq", code.binary("and", turns, 1023), 1023)
        code.when(is_due, lambda: code.do(f"call void %task({context}, {word(WAITING)})"))
        return code.is_set(code.read(_flag("joined")))

    def together() -> list[Term]:
        code.each(sharers, give_range)
        for name, value in ("sharers", sharers), ("task", task), ("context", context):
            code.store(value, _flag(name))
        code.change("xchg", _flag("open"), 1)
        code.change("add", _flag("round"), 1)
        code.each(sharers, wake, first=1)
        code.call("void", "work", word(0))
        code.change("xchg", _flag("open"), 0)
        code.spin(is_waiting)
        code.change("xchg", _flag("busy"), 0)
        return []

    def alone() -> list[Term]:
        code.each(chunks, lambda chunk: code.do(f"call void %task({context}, {chunk})"))
        return []

    code.when(code.binary("icmp sgt", chunks, 1), lambda: code.change("add", _flag("demand"), 1))
    (is_taken,) = code.choose(
        code.binary("icmp sgt", sharers, 1),
        lambda: [code.is_set(code.change("xchg", _flag("busy"), 1))],
        lambda: [TRUE],
    )
    code.choose(is_taken, alone, together)
    code.do("ret void")
    code.define(f"void @share_out({task}, {context}, {chunks})")


class _Pool:
    def __init__(self) -> None:
        module = Module()
        module.add(*(f"@{name} = global i64 0, align 64" for name in _FLAGS))
        module.add(f"@lines = global [{_MOST_THREADS * _WORDS} x i64] zeroinitializer, align 64")
        for define in _define_work, _define_worker, _define_share_out:
            define(module)
        for name in "PyThread_acquire_lock", "PyThread_release_lock":
            libraries.define_python_function(name)
        library = self._library = machine.Library(str(module))
        machine.define_symbol(SHARE_OUT, library.function("share_out"))
        self._flags = {name: ctypes.c_int64.from_address(library.variable(name)) for name in _FLAGS}
        self._lines = (ctypes.c_int64 * _WORDS * _MOST_THREADS).from_address(
            library.variable("lines")
        )
        self.wanted = self._started = 1
        self.demand = library.variable("demand")
        libraries.keep_for_ever(self)  # The threads run its code until the process ends.

    def forget_threads(self) -> None:
        self.wanted = self._started = 1
        for flag in self._flags.values():
            flag.value = 0

    def resize(self, count: int) -> None:
        address = ctypes.c_void_p
        while self._started < count:
            line = self._lines[self._started]
            line[_LOCK], line[_IS_ASLEEP] = python_function("PyThread_allocate_lock", address)(), 0
            python_function("PyThread_acquire_lock", ctypes.c_int, address, ctypes.c_int)(
                line[_LOCK], 0
            )
            start = python_function("PyThread_start_new_thread", ctypes.c_long, address, address)
            if start(self._library.function("worker"), self._started) == -1:
                break
            self._started += 1
        self.wanted, self._flags["threads"].value = count, min(count, self._started)


_pool: _Pool | None = None
_lock = threading.Lock()


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()
    if _pool:
        _pool.forget_threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def count() -> int:
    """As many as the cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_THREADS)


def demand() -> int:
    """The address of a word that changes whenever a loop has more than one chunk."""
    assert _pool is not None
    return _pool.demand


def prepare() -> None:
    """Call it before a kernel that has threads is loaded, or is run."""
    global _pool
    wanted = count()
    if _pool is None or _pool.wanted != wanted:
        with _lock:
            _pool = _pool or _Pool()
            _pool.resize(wanted)
