"""Arrays that hold unknown numbers, and still round and cast as the real array would."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np


class UnknownArray(np.ndarray[Any, Any]):
    """An array of objects, each a NumPy scalar or an unknown number of the real array's type."""

    @property
    def dtype(self) -> Any:
        """The type of the real array."""
        return np.dtype(self.flat[0].__class__ if self.size else object)

    def __setitem__(self, index: Any, value: Any) -> None:
        plain = self.view(np.ndarray)
        if self.size and not any(item is None for item in plain.flat):  # as after `empty_like`
            kind = plain.flat[0].__class__
            value = each(lambda item: as_type(kind, item), value)
        plain[index] = value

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
        is_untyped = type(result) is np.ndarray and result.dtype.hasobject
        return array_of(result) if is_untyped else result

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        out = options.pop("out", None)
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
    return np.fromiter(items, object, len(items)).reshape(shape).view(UnknownArray)


def array_of(value: Any, dtype: Any = None) -> Any:
    """Do what `np.array` does, for a value that holds unknown numbers."""
    held = np.array(value, object)
    if dtype is None or np.dtype(dtype).kind == "O":
        dtype = np.result_type(*{item.__class__ for item in held.flat})
    return packed([as_type(np.dtype(dtype).type, item) for item in held.flat], held.shape)


def as_type(kind: type, item: Any) -> Any:
    """Convert a number, known or not, to one of NumPy's types."""
    if item.__class__ is kind:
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
        np.broadcast_to(operand.view(np.ndarray), shape).flat
        if type(operand) in ARRAYS
        else [operand] * math.prod(shape)
        for operand in operands
    ]
    return packed([function(*row) for row in zip(*columns, strict=True)], shape)[()]


def _combined(ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    """Run a sum, a matrix product or the like on the items."""
    options.pop("dtype", None)

    def run(operands: Any) -> Any:
        objects = [np.array(list(np.ravel(x)), object).reshape(np.shape(x)) for x in operands]
        result = getattr(ufunc, method)(*objects, **options)
        return array_of(result) if type(result) is np.ndarray else result

    result, terms = run(inputs), max(map(np.size, inputs))
    if terms < 2 or ufunc not in (np.add, np.matmul):
        return result
    # Compiled code may add in another order, or fuse a product with a sum.
    sizes = run([np.abs(operand) for operand in inputs])
    return each(
        lambda x, size: x if type(x) is x.__class__ else x.roughly(size * terms), result, sizes
    )
