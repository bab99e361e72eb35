"""A kernel as one operation of an XLA program. The offsets are those of `xla/ffi/api/c_api.h`."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Sequence
from typing import Any

import jax

from converter.frameworks.jax import printing
from converter.kernels.cpu import hosts, machine
from converter.kernels.kernel import ENTRY, Kernel
from converter.kernels.llvm.functions import OUT_OF_MEMORY, RAISED
from converter.kernels.llvm.text import FALSE, Code, Term, literal, word

# In a call frame, a buffer, an extension, the metadata and the API.
_EXTENSION, _API, _ARGUMENTS, _RESULTS = 8, 16, 72, 112
_DATA = 24
_TYPE, _METADATA = 8, 24
_MAJOR, _MINOR, _TRAITS = 24, 28, 32
_CREATE_ERROR = 48
_IS_METADATA, _UNKNOWN, _RESOURCE_EXHAUSTED = 1, 2, 8
#: The processor's flags that take subnormal floats for zero. XLA sets them.
_FLUSHING = {"x86": 0x8040, "arm": 1 << 24}
_NO_MEMORY = "There is no memory for a kernel's temporary arrays."
_NULL = Term("ptr", "null")

#: XLA cannot forget a target, so its code must stay.
_registered: dict[str, machine.Library] = {}
_lock = threading.Lock()


def call(kernel: Kernel, inputs: Sequence[Any]) -> list[Any]:
    _define_handler(kernel)
    # By its content, so that JAX's cache on disk can hit and is never stale.
    name = "converter_kernel_" + hashlib.sha256(str(kernel.module).encode()).hexdigest()[:32]
    with _lock:
        if name not in _registered:
            library = _registered[name] = kernel.loaded()
            jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(library.function("handler")))
    types = [jax.ShapeDtypeStruct(value.shape, value.dtype) for value in kernel.outputs]
    aliases = {position: slot for slot, position in kernel.replaces.items()}
    if not kernel.has_effects:
        return list(jax.ffi.ffi_call(name, types, input_output_aliases=aliases)(*inputs))
    # It takes and gives one more array, which ties it to the prints before it and after it.
    turn = printing.in_turn(False)
    types.append(jax.ShapeDtypeStruct(turn.shape, turn.dtype))
    *outputs, turn = jax.ffi.ffi_call(name, types, input_output_aliases=aliases)(*inputs, turn)
    printing.in_turn(turn)
    return outputs


class _Handler(Code):
    frame = Term("ptr", "%frame")

    def field(self, pointer: Term, offset: int, kind: str = "ptr") -> Term:
        return self.load(kind, self.offset(pointer, "i8", word(offset)))

    def is_query(self) -> Term:
        extension = self.field(self.frame, _EXTENSION)
        return self.choose(
            self.binary("icmp eq", extension, _NULL),
            lambda: [FALSE],
            lambda: [self.binary("icmp eq", self.field(extension, _TYPE, "i32"), _IS_METADATA)],
        )[0]

    def answer(self) -> list[Term]:
        metadata = self.field(self.field(self.frame, _EXTENSION), _METADATA)
        for offset, number in (_MAJOR, 0), (_MINOR, 1), (_TRAITS, 0):
            self.store(literal(number, "i32"), self.offset(metadata, "i8", word(offset)))
        return [_NULL]

    def run(self, kernel: Kernel) -> list[Term]:
        places = [(_ARGUMENTS, at) for at in range(len(kernel.inputs))]
        places += [(_RESULTS, at) for at in range(len(kernel.outputs))]
        addresses = self.stack(f"[{len(places)} x ptr]")
        for position, (group, at) in enumerate(places):
            data = self.field(self.field(self.field(self.frame, group), 8 * at), _DATA)
            self.store(data, self.offset(addresses, "ptr", word(position)))
        flags = self._flags()
        self._set_flags(self.binary("and", flags, ~_FLUSHING[str(machine.ARCHITECTURE)]))
        status = self.call("i32", ENTRY, addresses, attributes="noinline")
        self._set_flags(flags)
        is_out = self.binary("icmp eq", status, OUT_OF_MEMORY)

        def if_raised() -> list[Term]:
            return self.choose(
                self.binary("icmp sge", status, RAISED),
                lambda: self._error(self.external("ptr", hosts.MESSAGE_OF, status), _UNKNOWN),
                lambda: [_NULL],
            )

        otherwise = if_raised if kernel.host_calls else lambda: [_NULL]
        return self.choose(is_out, self._out_of_memory, otherwise, is_rare=True)

    def _flags(self) -> Term:
        if machine.ARCHITECTURE == "arm":
            return self.external("i64", "llvm.aarch64.get.fpcr")
        self.external("void", "llvm.x86.sse.stmxcsr", slot := self.stack("i32"))
        return self.load("i32", slot)

    def _set_flags(self, flags: Term) -> None:
        if machine.ARCHITECTURE == "arm":
            self.external("void", "llvm.aarch64.set.fpcr", flags)
        else:
            self.store(flags, slot := self.stack("i32"))
            self.external("void", "llvm.x86.sse.ldmxcsr", slot)

    def _out_of_memory(self) -> list[Term]:
        self.module.add(
            f'@message = private constant [{len(_NO_MEMORY) + 1} x i8] c"{_NO_MEMORY}\\00"'
        )
        return self._error(Term("ptr", "@message"), _RESOURCE_EXHAUSTED)

    def _error(self, message: Term, kind: int) -> list[Term]:
        fields = [word(32), _NULL, message, word(kind)]
        request = self.stack("[4 x i64]")
        for position, field in enumerate(fields):
            self.store(field, self.offset(request, "i64", word(position)))
        create = self.field(self.field(self.frame, _API), _CREATE_ERROR)
        return [self.let("ptr", f"call ptr {create.name}({request})")]


def _define_handler(kernel: Kernel) -> None:
    code = _Handler(kernel.module)
    (error,) = code.choose(code.is_query(), code.answer, lambda: code.run(kernel))
    code.do(f"ret {error}")
    code.define(f"ptr @handler({code.frame})")
