"""Names for generated code, and Python's spelling of private names."""

from collections.abc import Iterable

__all__ = ["Namer", "mangle"]


class Namer:
    """Hands out names that collide neither with `taken` nor with each other."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.generated: set[str] = set()
        self._taken = frozenset(taken)
        self._counts: dict[str, int] = {}

    def fresh(self, stem: str) -> str:
        """Returns `stem` if it is free, else a numbered variant: `ag__`, `ag_1__`, `ag_2__`."""
        base = stem.rstrip("_")
        count = self._counts.get(stem, 0)
        name = stem
        while name in self._taken or name in self.generated:
            count += 1
            name = f"{base}_{count}{stem[len(base) :]}"
        self._counts[stem] = count
        self.generated.add(name)
        return name


def mangle(name: str, class_name: str | None) -> str:
    """Returns `name` as Python stores it inside that class: `__x` in `Box` is `_Box__x`."""
    if not class_name or not name.startswith("__") or name.endswith("__") or "." in name:
        return name
    prefix = class_name.lstrip("_")
    return f"_{prefix}{name}" if prefix else name
