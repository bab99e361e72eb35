"""A pandas Series of numbers, as its values. Its index stays outside the program.

Only what means the same for every index is staged, and `s[label]` if the labels are the positions.
pandas is never imported here.
"""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Container, Hashable, Iterator
from typing import Any

import numpy as np

from converter.runtime.core import checks
from converter.runtime.core.context import Runtime
from converter.runtime.library.numpy import calls, methods
from converter.runtime.library.syntax.operators import COMPARISONS, SPELLINGS, operate
from converter.runtime.library.tabular.columnar import Columnar
from converter.runtime.values import kinds, sequences
from converter.runtime.values.growing.positions import Positions
from converter.runtime.values.number import numbers
from converter.runtime.values.numpy_array.arrays import NumpyArray, NumpyScalar
from converter.runtime.values.numpy_array.operands import operand_of

#: These see only the values.
_OF_VALUES = frozenset("""
    array asarray ascontiguousarray bincount column_stack concatenate convolve corrcoef
    count_nonzero cov diff dot empty_like full_like histogram hstack interp median ndim ones_like
    outer percentile quantile shape size sort stack unique vstack where zeros_like
""".split())  # fmt: skip
#: These call the method, which skips NaN.
_METHODS = {"amax": "max", "amin": "min"} | {n: n for n in "max mean min prod std sum var".split()}
_ARITHMETIC = frozenset(getattr(operator, n) for n in "add sub mul truediv pow neg abs".split())
_LOGIC = frozenset({operator.and_, operator.or_, operator.xor, operator.invert})
COLUMN_NAMES = frozenset({str, int})
_OPERANDS = (int, float, np.ndarray, np.generic, NumpyArray, NumpyScalar)
#: pandas gives these another meaning than NumPy does, or makes a DataFrame.
_OWN_UFUNCS = (np.floor_divide, np.remainder, np.matmul)
_BY_UFUNC = {
    np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul,
    np.divide: operator.truediv, np.power: operator.pow, np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_, np.bitwise_xor: operator.xor,
}  # fmt: skip


@dataclasses.dataclass(eq=False)
class Index:
    """That of one of the call's series, or the default one."""

    kind: type
    #: What the caller of the trace knows that series by. None for the default index.
    source: Any
    #: Its labels are 0, 1, 2 and so on.
    is_positions: bool
    #: The indexes that it has been taken to equal.
    equals: list[Index] = dataclasses.field(default_factory=list)


class Untaken(Columnar):
    """Another of pandas's values. It can be passed on, and nothing else."""

    has_own_attributes = True
    advice = "Pass `.to_numpy()` of it."
    staged: Container[str] = ()

    def __init__(self, backend: Any, kind: type, what: str) -> None:
        vars(self).update(backend=backend, python_type=kind, what=what)

    def attribute(self, name: str) -> Any:
        """A label can be one, so none is known to be missing."""
        return getattr(self, name) if name in self.staged else self.refuse(f"`.{name}`")

    def __setattr__(self, name: str, value: Any) -> None:
        self.refuse(f"assigning to `.{name}`")

    def __getitem__(self, index: Any) -> Any:
        self.refuse("a subscript")

    def __setitem__(self, index: Any, value: Any) -> None:
        self.refuse("assigning to an item")


class Labels(Untaken):
    """`s.index`, to be given to a new series."""

    what = "a pandas Index"
    advice = "It can only be the `index` of a new Series or DataFrame."
    series: Series

    def __init__(self, series: Series) -> None:
        vars(self).update(backend=series.backend, series=series)

    @property
    def python_type(self) -> type:  # type: ignore[override]
        self.refuse("a test of its class, or its use")


@dataclasses.dataclass(eq=False)
class _ByPosition(kinds.Staged):
    """`s.iloc`."""

    series: Series

    def __getitem__(self, index: Any) -> Any:
        return self.series.values[self.series.one_item(index)]  # type: ignore[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self.series.refuse("assigning to an item")


class Series(Untaken):
    is_mergeable = True
    what = "a pandas Series"
    advice = "Use `.to_numpy()` of it, whose subscripts are positions."
    staged = {
        *_METHODS.values(),
        *"dtype iat iloc index name ndim shape size to_numpy values".split(),
    }
    values: NumpyArray
    labels: Index
    name: Hashable

    def __init__(self, values: NumpyArray, labels: Index, name: Hashable) -> None:
        vars(self).update(backend=values.backend, values=values, labels=labels, name=name)

    @property
    def python_type(self) -> type:  # type: ignore[override]
        return self.labels.kind

    def merge_family(self) -> Hashable:
        return id(self.labels), self.name, self.dtype

    dtype = property(lambda self: self.values.dtype)
    shape = property(lambda self: self.values.shape)
    size = property(lambda self: self.values.size)
    ndim = 1
    iloc = iat = property(_ByPosition)
    index = property(Labels)

    def to_numpy(self, dtype: Any = None, copy: bool = False) -> Any:
        return calls.by_name(self.values.framework, "array", self.values, dtype, copy=copy or None)

    def length(self) -> Any:
        return self.values.length()

    def __len__(self) -> int:
        return operator.index(self.length())

    def one_item(self, index: Any) -> Any:
        is_plain = not isinstance(index, slice | tuple | list | str | Columnar)
        operand = operand_of(self.values.framework, index) if is_plain else None
        if operand is None or operand.shape != () or operand.dtype.kind not in "iu":
            self.refuse("a subscript other than one int")
        return index

    def __getitem__(self, index: Any) -> Any:
        if not self.labels.is_positions:
            self.refuse("a subscript, which is a label of an index other than 0, 1, 2 and so on,")
        framework, size = self.values.framework, self.length()
        at = NumpyScalar(framework, operand_of(framework, self.one_item(index)).lowered(np.intp))
        is_absent = (at < 0) | (at >= size)  # type: ignore[operator]
        checks.require(self.backend, is_absent.exported(), KeyError("the Series has no such label"))
        return self.values[np.clip(at, 0, size - 1)]  # type: ignore[index, call-overload]

    def rows(self) -> sequences.Rows:
        rows: Any = self.values.rows()
        return Positions(
            rows.positions, lambda at: methods.as_python_number(rows.assemble(iter([at])))
        )

    def __iter__(self) -> Iterator[Any]:
        return sequences.Cursor(self.rows(), self.backend)

    def _reduced(self, name: str, **options: Any) -> Any:
        if self.dtype.itemsize < 8 and self.dtype != bool or self.dtype.kind == "c":
            self.refuse(f"`{name}` of {self.dtype}")
        if name not in ("sum", "prod") and not self.length():
            return float("nan")
        name = f"nan{name}" if self.dtype.kind == "f" else name
        return calls.by_name(self.values.framework, name, self.values, **options)

    def sum(self) -> Any:
        return self._reduced("sum")

    def prod(self) -> Any:
        return self._reduced("prod")

    def mean(self) -> Any:
        return self._reduced("mean")

    def min(self) -> Any:
        return self._reduced("min")

    def max(self) -> Any:
        return self._reduced("max")

    def std(self, *, ddof: int = 1) -> Any:
        return self._reduced("std", ddof=ddof)

    def var(self, *, ddof: int = 1) -> Any:
        return self._reduced("var", ddof=ddof)

    def _like(self, values: Any, operands: tuple[Any, ...]) -> Series:
        every = [operand for operand in operands if type(operand) is Series]
        others = [each.labels for each in every if each.labels is not self.labels]
        if any(labels.source is None for labels in (self.labels, *others)):
            if not all(labels.is_positions for labels in (self.labels, *others)):
                self.refuse("combining the default index with another")
        else:
            self.labels.equals += others
        if type(values) is not NumpyArray or values.shape != self.shape:
            self.refuse("an operand of another shape")
        return Series(
            values, self.labels, self.name if all(s.name == self.name for s in every) else None
        )

    def _plain(self, operand: Any, use: str) -> Any:
        if type(operand) is Series:
            operand = operand.values
        elif not isinstance(operand, _OPERANDS) and not numbers.python_type(operand):
            self.refuse(f"{use} with a {getattr(operand, 'python_type', type(operand)).__name__}")
        if getattr(operand, "shape", ()) not in ((), self.shape):
            self.refuse(f"{use} with an operand of another shape")
        return operand

    def operate(self, runtime: Runtime, operation: Any, operands: tuple[Any, ...]) -> Any:
        use = f"`{SPELLINGS[operation].symbol}`"
        if SPELLINGS[operation].plain:
            self.refuse(f"{use}, which writes in place,")
        plain = [self._plain(operand, use) for operand in operands]
        dtypes = {operand_of(self.values.framework, each).dtype.name for each in plain}
        # pandas promotes the narrower dtypes in its own way.
        is_wide = dtypes <= {"bool", "int64", "float64"}
        is_arithmetic = operation in COMPARISONS or operation in _ARITHMETIC and dtypes != {"bool"}
        if not (is_wide and is_arithmetic or operation in _LOGIC and dtypes == {"bool"}):
            self.refuse(f"{use} on {' and '.join(sorted(dtypes))}")
        return self._like(operate(runtime, operation, *plain), operands)

    def numpy_call(self, runtime: Runtime, function: Any, args: Any, kwargs: Any) -> Any:
        name = calls.name_of(function)
        if name in _OF_VALUES and "out" not in kwargs:
            args, kwargs = kinds.replaced_in((args, kwargs), _values)
            return runtime.call(function)(*args, **kwargs)
        if name in _METHODS and len(args) == 1 and args[0] is self and kwargs.keys() <= {"ddof"}:
            options = {"ddof": 0, **kwargs} if name in ("std", "var") else kwargs
            return self._reduced(_METHODS[name], **options)
        if isinstance(function, np.ufunc) and function not in _OWN_UFUNCS:
            if not kwargs and len(args) == function.nin and function.nout == 1:
                if function in _BY_UFUNC:
                    return self.operate(runtime, _BY_UFUNC[function], args)
                plain = [self._plain(each, f"`{function.__name__}`") for each in args]
                return self._like(runtime.call(function)(*plain), args)
        return self.passed_to(function, args, kwargs)


class Frame(Untaken):
    """A DataFrame that the code has made. Its columns have one index."""

    advice = "Take its columns, as in `table[name]`."
    staged = {"shape", "ndim"}
    ndim = 2
    series: dict[Hashable, Series]
    first: Series

    def __init__(self, kind: type, series: dict[Hashable, Series]) -> None:
        first = next(iter(series.values()))
        super().__init__(first.backend, kind, "a pandas DataFrame")
        vars(self).update(series=series, first=first)

    shape = property(lambda self: (*self.first.shape, len(self.series)))

    def attribute(self, name: str) -> Any:
        if name == "index":
            return self.first.index
        is_column = name in self.series and not hasattr(self.python_type, name)
        return self.series[name] if is_column else super().attribute(name)

    def __getitem__(self, name: Any) -> Series:
        if type(name) not in COLUMN_NAMES:
            self.refuse("a subscript other than a column's name")
        return self.series[name]

    def length(self) -> Any:
        return self.first.length()

    def contains(self, item: object) -> bool:
        return item in self.series if type(item) in COLUMN_NAMES else self.refuse("searching it")

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.series)

    def unrolled(self) -> tuple[Hashable, ...]:
        return tuple(self.series)


def _values(value: kinds.Staged) -> Any:
    if isinstance(value, Columnar) and type(value) is not Series:
        value.refuse("mixing it with a Series")
    return value.values if type(value) is Series else value
