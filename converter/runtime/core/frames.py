"""A function's variables while the runtime runs its blocks."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FrameType, FunctionType
from typing import Any

from converter.errors import Location, StagingError
from converter.pyct.liveness import Names
from converter.python import stack
from converter.runtime.core.context import Runtime
from converter.runtime.core.jumps import Jump, live_after
from converter.runtime.core.program import Program
from converter.runtime.core.session import state
from converter.state import log
from converter.state.log import Journal
from converter.state.markers import UNBOUND
from converter.state.places import Cell, FrameVariables, Global, Owner, Place, read_cell
from converter.transformers.analysis.sites import Arm, LoopSite, Match, Rest, Site, Try
from converter.transformers.analysis.usage import Usage

#: A function whose closure has the cells that a frame shares with other functions.
Cells = Callable[[], Any] | None


class Need(enum.IntEnum):
    NO = 0
    PERHAPS = 1
    YES = 2


def cells_in(cells: Cells) -> dict[str, CellType]:
    if not isinstance(cells, FunctionType):
        return {}
    return dict(zip(cells.__code__.co_freevars, cells.__closure__ or (), strict=True))


class Frame:
    """Holds a native frame's variables in cells, and on exit writes back those that changed."""

    def __init__(self, runtime: Runtime, origin: FrameType, site: Site, shared: Cells) -> None:
        self.runtime, self.origin, self._site = runtime, origin, site
        self.program = runtime.program
        self.backends = runtime.backends
        self.running: list[CodeType] = []
        self._initial = stack.read_variables(origin)
        self._shared = cells_in(shared)
        self.cells: dict[str, CellType] = {
            name: log.made(CellType(value)) for name, value in self._initial.items()
        }
        self.cells.update(self._shared)
        self.cells[self.program.ctx.runtime] = CellType(runtime)
        self._jump = self.cells.setdefault(self.program.sites.jump, log.made(CellType(None)))

    def __enter__(self) -> Frame:
        state.frames.append(self)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        state.frames.pop()
        if kind is not None and issubclass(kind, StagingError):
            return
        code = self.origin.f_code
        changed, scratch = {}, self.program.sites.scratch
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            if name in self.cells and name not in self._shared and name not in scratch:
                value = self.get(name)
                if value is self._initial.get(name, UNBOUND):
                    continue
                if value is not UNBOUND:
                    changed[name] = value
                elif kind is None:
                    self._refuse_to_unbind(name)
        if changed:
            stack.write_variables(self.origin, changed)
        # Cycles may keep this object alive, and an array that is alive has to follow writes.
        self._initial, self.cells = {}, {}

    def _refuse_to_unbind(self, name: str) -> None:
        """A running frame's variable can be set but not deleted, which matters if it is read."""
        if isinstance(self._site, Arm | LoopSite | Match | Rest | Try):
            if name not in live_after(self.jump, self.usage(self._site).after):
                return
        if name in state.session.unbound:
            raise StagingError(*state.session.unbound[name])
        raise StagingError(
            f"`{name}` is deleted in this staged statement, and may be read after it. "
            f"Write `{name} = None` instead of `del {name}`.",
            self.location(self._site),
        )

    # Variables

    def cell(self, name: str) -> CellType:
        if name not in self.cells:
            self.cells[name] = log.made_like(CellType(), self._jump)
        return self.cells[name]

    def get(self, name: str) -> Any:
        return read_cell(self.cell(name))

    def place(self, name: str) -> Place:
        return Place(Cell(self.cell(name), name), None)

    def variable_at(self, place: Place) -> str | None:
        """The name of `place`, if it is one of this function's variables."""
        owner = place.owner
        is_mine = isinstance(owner, Cell) and self.cells.get(owner.name) is owner.target
        return owner.name if isinstance(owner, Cell) and is_mine else None

    def is_jump(self, place: Place) -> bool:
        return place.owner.target is self._jump

    @property
    def jump(self) -> Jump | None:
        jump: Jump | None = self._jump.cell_contents
        return jump

    @jump.setter
    def jump(self, jump: Jump | None) -> None:
        self._jump.cell_contents = jump

    def need(self, place: Place, site: Site, live: Names | None) -> Need:
        """Whether `place` will be read, given the live variables. None means unknown."""
        name = self.variable_at(place)
        if name is None or self.is_jump(place):
            return Need.YES
        usage = self.usage(site)
        if name in self.program.sites.scratch:
            return Need.NO
        if name in usage.always_needed or (live is not None and name in live):
            return Need.YES
        return Need.PERHAPS if live is None or name in usage.perhaps_needed else Need.NO

    # Blocks

    def usage(self, site: Site) -> Usage:
        return self.program.usage(site)

    def location(self, site: Site) -> Location:
        return self.program.location(site)

    def run(self, site: Site, role: str, *arguments: Any) -> Any:
        code = self.program.code(site, role)
        closure = tuple(self.cell(name) for name in code.co_freevars)
        self.running.append(code)
        try:
            return FunctionType(code, self.origin.f_globals, closure=closure)(*arguments)
        finally:
            self.running.pop()

    def run_if_present(self, site: Site, role: str) -> None:
        if self.program.has_block(site, role):
            self.run(site, role)

    def journal(self, site: Site) -> Journal:
        """A journal for the blocks of `site`. It has their variables, whose writes go unlogged."""
        usage, journal = self.usage(site), Journal()
        for name in [self.program.sites.jump, *sorted(usage.variables)]:
            journal.save(Cell(self.cell(name), name), None)
        for name in usage.globals:
            journal.save(Global(self.origin.f_globals, name), name)
        return journal


def frame_running(block: FrameType) -> Frame | None:
    """The Frame that `block` belongs to, if it is a block's."""
    caller = block.f_back
    is_block = caller is not None and caller.f_code is Frame.run.__code__
    return state.frames[-1] if is_block else None


def _runtime_of(frame: FrameType) -> Runtime | None:
    held = (frame.f_locals.get(name) for name in frame.f_code.co_freevars if name.startswith("ag_"))
    return next((value for value in held if isinstance(value, Runtime)), None)


def program_of(frame: FrameType) -> Program | None:
    return runtime.program if (runtime := _runtime_of(frame)) else None


def current_runtime() -> Runtime:
    """That of the innermost converted function, for code that it has called."""
    for runtime in filter(None, map(_runtime_of, stack.generated_frames())):
        return runtime
    raise StagingError("A container of traced size is used outside the converted function.")


def innermost_of(origin: FrameType) -> FrameType:
    """A function's own frame, or that of its innermost block if the runtime has taken it over."""
    taken_over = [frame for frame in state.frames if frame.origin is origin]
    blocks = [block for frame in taken_over for block in frame.running]
    for frame in stack.generated_frames():
        if frame is origin or blocks and frame.f_code is blocks[-1]:
            return frame
    return origin


def variables_on_stack() -> Iterator[tuple[FrameType, list[Owner]]]:
    """The variables of every converted function that is running, innermost first."""
    taken_over = {frame.origin: frame for frame in state.frames}
    for origin in stack.generated_frames():
        if frame := taken_over.get(origin):
            scratch = frame.program.sites.scratch
            yield origin, [Cell(c, name) for name, c in frame.cells.items() if name not in scratch]
        elif frame_running(origin) is None and origin not in state.handing_over:
            yield origin, [FrameVariables(origin)]
