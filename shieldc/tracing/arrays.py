"""Arrays that hold unknown numbers, and still round and cast as the real array would."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from shieldc.tracing.signals import Untraceable


class UnknownArray(np.ndarray[Any, Any]):
    """An array of objects that stands for one of the type `kind`.

    Compiled code can store any number in it, so an item is cast whenever it is read.
    """

    kind: type

    def __array_finalize__(self, source: Any) -> None:
        self.kind = getattr(source, "kind", np.float64)

    @property
    def dtype(self) -> Any:
        """The type of the real array."""
        return np.dtype(self.kind)

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return found if type(found) is UnknownArray else as_type(self.kind, found)

    def __setitem__(self, index: Any, value: Any) -> None:
        self.view(np.ndarray)[index] = each(partial(as_type, self.kind), value)

    def mean(self, axis: Any = None, **options: Any) -> Any:  # type: ignore[override]
        """Divide the sum by the number of its terms."""
        total = self.sum(axis, keepdims=options.get("keepdims", False))
        return total / (self.size if axis is None else self.shape[axis])

    def astype(self, dtype: Any, *arguments: Any, **options: Any) -> Any:
        """Cast each item."""
        kind = np.dtype(dtype).type
        return self.copy() if kind is np.object_ else each(lambda x: as_type(kind, x), self)

    def dot(self, other: Any) -> Any:  # type: ignore[override]
        """Multiply as matrices."""
        return self @ other

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is np.dot and all(map(np.ndim, arguments)):
            return np.matmul(*arguments, **options)
        result = super().__array_function__(function, types, arguments, options)
        if type(result) is not np.ndarray or not result.dtype.hasobject:
            return result
        with np.errstate(all="ignore"):  # Only real arrays show what type the result has.
            return array_of(result, function(*_examples(arguments), **options).dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        out = options.pop("out", None)
        if method == "__call__" and options.keys() - {"casting"}:
            raise Untraceable(f"it passes `{min(options)}=` to `{ufunc.__name__}`")
        if method == "__call__" and ufunc.signature is None:
            result = each(ufunc, *inputs)
        else:
            result = _combined(ufunc, method, inputs, options)
        if out is None:
            return result
        out[0][...] = result
        return out[0]


ARRAYS = (np.ndarray, UnknownArray)


def packed(items: list[Any], shape: tuple[int, ...]) -> Any:
    """Return an array of these numbers, which is a plain one if they are all known."""
    if all(issubclass(type(item), np.generic | int | float) for item in items):
        return np.array(items).reshape(shape)
    return typed(items, shape, np.result_type(*{item.__class__ for item in items}).type)


def typed(items: Iterable[Any], shape: tuple[int, ...], kind: type) -> Any:
    """Return an array of this type that can hold unknown numbers."""
    array = np.fromiter(items, object).reshape(shape).view(UnknownArray)
    array.kind = kind
    return array


def _objects(array: Any) -> Any:
    """Return a plain array of objects, each of the array's own type."""
    array = array_of(array) if type(array) in (list, tuple) else array
    if type(array) not in ARRAYS:
        return np.fromiter([array], object).reshape(())
    items = (
        map(partial(as_type, array.kind), array.flat) if type(array) is UnknownArray else array.flat
    )
    return np.fromiter(items, object).reshape(array.shape)


def _examples(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_examples, value))
    if type(value) is UnknownArray:
        return np.ones(value.shape, value.kind)
    return value if type(value) is value.__class__ else value.__class__(1)


def array_of(value: Any, dtype: Any = None) -> Any:
    """Do what `np.array` does, for a value that holds unknown numbers."""
    if type(value) in (list, tuple):  # NumPy would turn the items of a plain array into Python's.
        value = [_objects(part) if type(part) in (*ARRAYS, list, tuple) else part for part in value]
    held = _objects(value) if type(value) in ARRAYS else np.array(value, object)
    if dtype is None or np.dtype(dtype).kind == "O":
        dtype = np.result_type(*{item.__class__ for item in held.flat})
    return packed([as_type(np.dtype(dtype).type, item) for item in held.flat], held.shape)


def as_type(kind: type, item: Any) -> Any:
    """Convert a number, known or not, to one of NumPy's types."""
    if item.__class__ is kind or item is None:  # as after `empty_like`
        return item
    return kind(item) if type(item) is item.__class__ else item.astype(kind)


def each(function: Callable[..., Any], *inputs: Any) -> Any:
    """Apply a function to the items of arrays, broadcast, and to any lone numbers."""
    operands = [array_of(given) if type(given) in (list, tuple) else given for given in inputs]
    shapes = [operand.shape for operand in operands if type(operand) in ARRAYS]
    if not shapes:
        return function(*operands)
    shape = np.broadcast_shapes(*shapes)
    columns = [
        np.broadcast_to(_objects(operand), shape).flat
        if type(operand) in ARRAYS
        else [operand] * math.prod(shape)
        for operand in operands
    ]
    return packed([function(*row) for row in zip(*columns, strict=True)], shape)[()]


def _combined(ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    """Run a sum, a matrix product or the like on the items."""
    options.pop("dtype", None)

    def run(operands: Any) -> Any:
        result = getattr(ufunc, method)(*map(_objects, operands), **options)
        return array_of(result) if type(result) is np.ndarray else result

    result, terms = run(inputs), max(map(np.size, inputs))
    if terms < 2 or ufunc not in (np.add, np.matmul):
        return result
    # Compiled code may add in another order, or fuse a product with a sum.
    sizes = run([np.abs(operand) for operand in inputs])
    return each(
        lambda x, size: x if type(x) is x.__class__ else x.roughly(size * terms), result, sizes
    )
