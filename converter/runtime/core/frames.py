"""A function's variables while the runtime runs its blocks."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FrameType, FunctionType
from typing import TYPE_CHECKING, Any

from converter.errors import Location, StagingError
from converter.pyct.liveness import Names
from converter.python import stack
from converter.runtime.core.jumps import Jump, live_after
from converter.runtime.core.session import UNBOUND, state
from converter.state.places import Cell, FrameVariables, Owner, Place, read_cell
from converter.state.walk import Snapshot
from converter.transformers.sites import Arm, Loop, Match, Rest, Site
from converter.transformers.usage import Usage

if TYPE_CHECKING:
    from converter.runtime.namespace import Runtime


class Need(enum.IntEnum):
    NO = 0
    PERHAPS = 1
    YES = 2


class Frame:
    """Holds a native frame's variables in cells, and on exit writes back those that changed."""

    def __init__(
        self, runtime: Runtime, origin: FrameType, site: Site, shared: Callable[[], Any] | None
    ) -> None:
        self.runtime, self.origin, self._site = runtime, origin, site
        self.program = runtime.program
        self.backends = runtime.backends
        self.running: list[CodeType] = []
        self._initial = stack.read_variables(origin)
        self._shared: dict[str, CellType] = {}
        if isinstance(shared, FunctionType):
            self._shared = dict(
                zip(shared.__code__.co_freevars, shared.__closure__ or (), strict=True)
            )
        self.cells = {name: CellType(value) for name, value in self._initial.items()}
        self.cells.update(self._shared)
        self.cells[self.program.ctx.runtime] = CellType(runtime)
        self._jump = self.cells.setdefault(self.program.sites.jump, CellType(None))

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
                if value is not self._initial.get(name, UNBOUND):
                    changed[name] = value
        for name in [name for name, value in changed.items() if value is UNBOUND]:
            del changed[name]
            if kind is None:
                self._refuse_to_unbind(name)
        if changed:
            stack.write_variables(self.origin, changed)

    def _refuse_to_unbind(self, name: str) -> None:
        """A running frame's variable can be set but not deleted, which matters if it is read."""
        if isinstance(self._site, Arm | Loop | Match | Rest):
            if name not in live_after(self.jump, self.usage(self._site).after):
                return
        if name in state.unbound:
            raise StagingError(*state.unbound[name])
        raise StagingError(
            f"`{name}` is deleted in this staged statement, and may be read after it. "
            f"Write `{name} = None` instead of `del {name}`.",
            self.location(self._site),
        )

    # Variables

    def cell(self, name: str) -> CellType:
        if name not in self.cells:
            self.cells[name] = CellType()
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

    def named(self, values: dict[Place, Any], snapshot: Snapshot) -> dict[str, Any]:
        return {snapshot.label(p): value for p, value in values.items() if not self.is_jump(p)}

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

    def snapshot(self, site: Site) -> Snapshot:
        """All that the blocks of `site` can reach."""
        usage = self.usage(site)
        variables = usage.variables | usage.optional  # A test may refine one that is not mentioned.
        snapshot = Snapshot(self.backends)
        # Variables first, so that they are known by their own names and not through a closure.
        names = [self.program.sites.jump, *sorted(variables)]
        snapshot.add(Cell(self.cell(name), name) for name in names)
        snapshot.add_globals(self.origin.f_globals, usage.globals, usage.attributes)
        return snapshot


def frame_running(block: FrameType) -> Frame | None:
    """The Frame that `block` belongs to, if that is one of the staged copy's."""
    caller = block.f_back
    return state.frames[-1] if caller is not None and caller.f_code is Frame.run.__code__ else None


def variables_on_stack(
    innermost: FrameType | None = None,
) -> Iterator[tuple[FrameType, list[Owner]]]:
    """The variables of every converted function that is running, from `innermost` outwards."""
    taken_over = {frame.origin: frame for frame in state.frames}
    for origin in stack.generated_frames(innermost):
        if frame := taken_over.get(origin):
            scratch = frame.program.sites.scratch
            yield origin, [Cell(c, name) for name, c in frame.cells.items() if name not in scratch]
        elif origin.f_back is None or origin.f_back.f_code is not Frame.run.__code__:
            yield origin, [FrameVariables(origin)]
