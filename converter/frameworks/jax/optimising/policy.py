"""When array operations beat a loop, and how many iterations they take at once."""

from __future__ import annotations

import math
from dataclasses import dataclass

from converter.kernels.ir.graph import Block, Operation
from converter.kernels.ir.operations import LAYOUT


@dataclass(frozen=True)
class Policy:
    #: Whether it is for a CPU, where a scalar iteration takes nanoseconds.
    is_cpu: bool
    #: Whether the program is only run. If not, it must have the loop's own gradients.
    is_final: bool
    makes_kernels: bool = False
    #: Whether it has Python's arithmetic, so that what is outside its loops goes into kernels too.
    is_exact: bool = False

    @staticmethod
    def for_kernels(is_exact: bool) -> Policy:
        return Policy(is_cpu=True, is_final=True, makes_kernels=True, is_exact=is_exact)

    @property
    def most_elements(self) -> int:
        """The largest temporary array, unless the loop goes through a larger one anyway."""
        return 2**15 if self.is_cpu and self.is_final else 2**24

    @property
    def fewest_lanes(self) -> int:
        return 8 if self.is_cpu else 2

    @property
    def branch_budget(self) -> int:
        """The work that is worth doing in vain to save a branch."""
        return 0 if not self.is_final else 48 if self.is_cpu else 4096

    def lanes_for_unknown_length(self, most: int) -> list[int]:
        """A loop takes as many iterations as it can at each width. The rest go one by one."""
        widths = [width for width in (1024, 64, 16) if most >= 4 * width]
        return widths[:1] if len(widths) < 3 else widths[:2]

    def is_slower(self, vectorised: Block) -> bool:
        if not (self.is_cpu and self.is_final):
            return False
        for node in vectorised.nodes:
            if isinstance(node, Operation) and node.name.startswith("scatter"):
                return True
            # Whole rows are read faster where they lie.
            if isinstance(node, Operation) and node.name == "gather":
                if math.prod(node.params["slice_sizes"]) >= 16:
                    return True
        return False

    def lanes_that_fit(self, vectorised: Block, lanes: int) -> int:
        """How many of the lanes can run at once, within the bound on memory."""
        largest = accessed = 0
        for node in vectorised.nodes:
            assert isinstance(node, Operation)
            if node.name in ("read", "write"):
                accessed = max(accessed, math.prod(node.sizes))
            elif node.name not in LAYOUT and not node.name.startswith("scatter"):
                largest = max(largest, node.output.size)
            outer = [value for value in node.inputs if value.depth < node.output.depth]
            if node.name not in ("read", "write", "gather"):
                accessed = max([accessed, *(value.size for value in outer)])
        # A write of a whole array has become the block's result.
        accessed = max([accessed, *(value.size for value in vectorised.results)])
        if largest <= max(self.most_elements, accessed):
            return lanes
        return lanes * self.most_elements // largest
