"""Arrays that hold traced numbers, and promote, wrap, copy and alias as NumPy's do.

The items lie in a NumPy array of objects, each cast to the array's type as it is written. So slices
and reshaped views share their items just as real ones would. The array itself is no `np.ndarray`,
and compiled code can get at it only by asking for plain numbers, which settles them.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from shieldc.program import Value
from shieldc.program.primitives import Number
from shieldc.program.primitives.registry import KINDS
from shieldc.tracing.paths.run import current
from shieldc.tracing.paths.stops import Untraceable
from shieldc.tracing.values.numbers import TO_COMPILED_CODE, Traced, apply, cast, number_of, traced
from shieldc_runtime.ties.libraries import StandIn, real

Objects = NDArray[np.object_]
ArrayLike = Any  # a number, an array or nested sequences, traced or not
Shape = tuple[int, ...]

_SEQUENCES = list, tuple, deque
_PLAIN = frozenset({*KINDS, str, type(None)})


class Selected(StandIn):
    """The base of a stand-in for a constant collection, which traced numbers may have picked."""

    __slots__ = ()

    @staticmethod
    def unwrapped(value: object) -> Any:
        """Settle such a stand-in into the real collection, and leave any other value."""
        return real(value) if issubclass(type(value), Selected) else value


class TracedArray(NDArrayOperatorsMixin):
    """Stands for an array of the type `dtype`."""

    __slots__ = ("dtype", "items")
    # These come from the table of NumPy's functions.
    __array_ufunc__: ClassVar[Callable[..., object]]
    __array_function__: ClassVar[Callable[..., object]]
    attribute_of_array: ClassVar[Callable[["TracedArray", str], object]]

    def __init__(self, items: Objects, dtype: DTypeLike) -> None:
        self.items, self.dtype = items, np.dtype(dtype)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # so that the simulator's `isinstance` goes its usual way
        return np.ndarray

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[ArrayLike]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> ArrayLike:
        found = self.items[settled(index)]
        return TracedArray(found, self.dtype) if type(found) is np.ndarray else found

    def __setitem__(self, index: Any, value: ArrayLike) -> None:
        is_array = isinstance(value, np.ndarray) and value.dtype != object
        convert = partial(as_type if is_array else cast, self.dtype.type)
        converted = each(convert, objects_of(value, keep_types=True))
        index = settled(index)
        is_one = not converted.ndim and type(self.items[index]) is not np.ndarray
        self.items[index] = converted[()] if is_one else converted

    def __contains__(self, value: ArrayLike) -> bool:
        return bool(np.any(self == value))

    def __bool__(self) -> bool:
        bool(example_of(self))  # It raises as it would for the real array.
        return bool(self.items.item())

    def __float__(self) -> float:
        float(example_of(self))
        return float(self.items.item())

    def __int__(self) -> int:
        int(example_of(self))
        return int(self.items.item())

    def __index__(self) -> int:
        example_of(self).__index__()
        return int(self.items.item())

    def __repr__(self) -> str:
        return repr(self.plain())

    def __str__(self) -> str:
        return str(self.plain())

    def __format__(self, specification: str) -> str:
        return format(self.plain(), specification)

    def __copy__(self, memo: object = None) -> "TracedArray":
        return TracedArray(self.items.copy("K"), self.dtype)

    __deepcopy__ = __copy__

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.plain().copy().__reduce__()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if not current().rules.has_stand_ins:
            raise Untraceable("it puts traced numbers into another array", conversion=True)
        try:
            return np.array(self.plain(), dtype, copy=copy or None)
        except Untraceable as stop:
            stop.reason = TO_COMPILED_CODE if current().is_symbolic else stop.reason
            raise

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
        return self.attribute_of_array(name)

    def plain(self) -> NDArray[Any]:
        """Settle every item. The result is read-only, since no write to it would show here."""
        found = np.empty_like(self.items, self.dtype)
        found[...] = np.array([*map(number_of, self.items.flat)], self.dtype).reshape(found.shape)
        found.flags.writeable = False
        return found


def has_traced(value: object) -> bool:
    """Tell whether a value is a traced number or array, or a sequence that holds one."""
    kind = type(value)
    if kind in _PLAIN:
        return False
    if kind is np.ndarray:
        return value.dtype.hasobject and any(map(has_traced, value.flat))  # type: ignore[attr-defined]
    if issubclass(kind, Selected):
        return True
    if isinstance(value, _SEQUENCES):
        return any(map(has_traced, value))
    return kind is Traced or kind is TracedArray


def settled(value: Any) -> Any:
    """Return a value with every traced number in it settled."""
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind is Traced:
        return number_of(value)
    if issubclass(kind, Selected):
        return real(value)
    if kind is TracedArray or (kind is np.ndarray and has_traced(value)):
        return as_traced(value).plain()
    if kind in (tuple, list):
        return value if _PLAIN.issuperset(map(type, value)) else kind(map(settled, value))
    if kind is deque:
        return deque(map(settled, value), value.maxlen)
    if kind is slice:
        return slice(*map(settled, (value.start, value.stop, value.step)))
    if isinstance(value, dict):
        return {key: settled(item) for key, item in value.items()}
    if isinstance(value, tuple) and has_traced(value):
        return tuple.__new__(kind, map(settled, value))
    return value


def example_of(value: ArrayLike) -> ArrayLike:
    """Put ones in the place of all traced numbers. NumPy then shows a result's type and shape."""
    kind = type(value)
    if kind is Traced:
        return value.value.kind(1)
    if kind is TracedArray:
        return np.ones_like(value.items, value.dtype)
    if kind is np.ndarray and has_traced(value):
        return np.array(example_of(value.tolist()))
    if isinstance(value, _SEQUENCES) and has_traced(value):
        return (tuple if isinstance(value, tuple) else list)(map(example_of, value))
    return value


def as_traced(value: ArrayLike, dtype: DTypeLike | None = None) -> TracedArray:
    """Do what `np.asarray` does. Only a traced array of the right type is not copied."""
    if type(value) is TracedArray and (dtype is None or value.dtype == dtype):
        return value
    kind = np.asarray(example_of(value), dtype).dtype
    if kind.type not in KINDS:
        raise Untraceable(f"it puts traced numbers into an array of {kind}")
    is_array = isinstance(value, np.ndarray) and value.dtype != object
    convert = partial(as_type if is_array else cast, kind.type)
    return TracedArray(each(convert, objects_of(value, keep_types=True)), kind)


def objects_of(value: ArrayLike, *, keep_types: bool = False) -> Objects:
    """Return the numbers in a value as an array of objects.

    Those of a sequence get the type of the array that NumPy would make, unless they `keep_types`.
    A lone number always keeps its own, since one of Python's adapts to what it meets.
    """
    if type(value) is TracedArray:
        return value.items
    is_sequence = isinstance(value, (*_SEQUENCES, range))
    if (is_sequence or (type(value) is np.ndarray and value.dtype.hasobject)) and not keep_types:
        return as_traced(value).items
    if is_sequence:
        rows = [objects_of(row, keep_types=True) for row in value]
        return np.stack(rows) if rows else np.empty(0, object)
    if isinstance(value, np.ndarray):
        return from_items(value.flat, value.shape)
    return from_items([value], ())


def from_items(items: Iterable[Number], shape: Shape) -> Objects:
    """Return an array of objects that has these very items."""
    return np.fromiter(items, object).reshape(shape).copy()


def each(function: Callable[..., Number], *operands: Objects) -> Objects:
    """Apply a function to the items of arrays, broadcast together."""
    together = np.broadcast(*operands)
    return from_items([function(*row) for row in together], together.shape)


def packed(items: Objects, dtype: DTypeLike) -> ArrayLike:
    """Return a new result: a number if it has no axes, and a plain array if nothing is traced."""
    if not items.ndim:
        return items[()]
    if Traced in map(type, items.flat):
        return TracedArray(items, dtype)
    return np.array(items.tolist(), dtype).reshape(items.shape)


def traced_array(values: Iterable[Value], shape: Shape, dtype: DTypeLike) -> ArrayLike:
    """Return what the simulator computes with for an array of a program's values."""
    array = packed(from_items(map(traced, values), (-1,)), dtype)
    return array.reshape(shape)


def as_type(kind: type, item: Number) -> Number:
    """Convert one item as `astype` does, which wraps where a Python number would raise."""
    if type(item) is Traced or type(item) is kind:
        return cast(kind, item)
    return np.asarray(item).astype(kind)[()]


def compute(function: Callable[..., Number], *operands: Number) -> Number:
    """Apply a pure function to numbers, directly if none of them is traced."""
    has_any = any(type(operand) is Traced for operand in operands)
    return apply(function, *operands) if has_any else function(*operands)
