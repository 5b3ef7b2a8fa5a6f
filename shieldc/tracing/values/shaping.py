"""Rules for the functions that make, copy, convert and rearrange arrays, and compute nothing."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from shieldc.program.primitives import Number
from shieldc.program.primitives.registry import KINDS
from shieldc.tracing.values.arrays import (
    ArrayLike,
    TracedArray,
    as_traced,
    as_type,
    each,
    example_of,
    has_traced,
    objects_of,
    settled,
)
from shieldc.tracing.values.dispatch import Unsupported, rule_for
from shieldc.tracing.values.numbers import Traced, cast

# Each moves the items of its first argument. On the objects it gives a view just where NumPy would.
_OF_ONE = (
    np.atleast_1d, np.atleast_2d, np.broadcast_to, np.copy, np.delete, np.diagonal, np.expand_dims,
    np.flip, np.fliplr, np.flipud, np.moveaxis, np.ravel, np.repeat, np.reshape, np.roll, np.rot90,
    np.squeeze, np.swapaxes, np.take, np.tile, np.transpose, np.split, np.array_split,
)  # fmt: skip
_METHODS = (
    "copy", "diagonal", "flatten", "ravel", "repeat", "reshape", "squeeze", "swapaxes", "take",
    "transpose",
)  # fmt: skip
SMALL = 64  # items
_OF_MANY = (np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack)
_LIKE = (np.zeros_like, np.ones_like, np.empty_like)


def _moved(
    function: Callable[..., ArrayLike], array: ArrayLike, *others: object, **options: object
) -> ArrayLike:
    if not has_traced(array):
        raise Unsupported
    is_scalar, array = type(array) is Traced, as_traced(array)
    if "subok" in options or (others and function in _OF_ONE[:2]):
        raise Unsupported
    result = function(array.items, *settled(others), **settled(options))
    if type(result) is list:
        return [TracedArray(part, array.dtype) for part in result]
    if type(result) is not np.ndarray:
        return result
    is_method = not hasattr(function, "__wrapped__")
    return (
        result[()]
        if is_scalar and is_method and not result.ndim
        else TracedArray(result, array.dtype)
    )


def _joined(
    function: Callable[..., ArrayLike],
    arrays: ArrayLike,
    *axis: object,
    dtype: DTypeLike | None = None,
    **options: object,
) -> ArrayLike:
    if options.keys() - {"axis"} or len(axis) > 1:
        raise Unsupported
    typed = {} if dtype is None else {"dtype": dtype}
    kind = _checked(function(example_of(list(arrays)), *axis, **options, **typed).dtype)
    parts = [converted(as_traced(array), kind).items for array in arrays]
    return TracedArray(function(parts, *axis, **options), kind)


def converted(array: TracedArray, dtype: DTypeLike) -> TracedArray:
    """Return a copy of an array in another type, or in the same."""
    items = array.items.copy("K")
    items[...] = each(partial(as_type, _checked(np.dtype(dtype)).type), array.items)
    return TracedArray(items, dtype)


def _checked(dtype: np.dtype[np.generic]) -> np.dtype[np.generic]:
    if dtype.type not in KINDS or not dtype.isnative:
        raise Unsupported
    return dtype


@rule_for(np.array)
def _array(
    object: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: str = "K",
    ndmin: int = 0,
) -> ArrayLike:
    is_as_it_is = type(object) is not TracedArray or object.items.flags.c_contiguous
    if order != "K" and not (order == "C" and is_as_it_is):
        raise Unsupported
    example = np.array(example_of(object), dtype, copy=copy, ndmin=ndmin)
    kind = _checked(example.dtype)
    if type(object) is not TracedArray:
        array = as_traced(object, kind)
    else:
        array = converted(object, kind) if copy or kind != object.dtype else object
    is_as_asked = array.items.shape == example.shape
    return array if is_as_asked else TracedArray(array.items.reshape(example.shape), kind)


@rule_for(np.asarray, np.asanyarray)
def _as_array(
    a: ArrayLike, dtype: DTypeLike | None = None, *, copy: bool | None = None
) -> ArrayLike:
    return _array(a, dtype, copy=copy)


@rule_for(np.ascontiguousarray)
def _as_contiguous(a: ArrayLike, dtype: DTypeLike | None = None) -> ArrayLike:
    array = _array(a, dtype, copy=None, ndmin=1)
    return array if array.items.flags.c_contiguous else TracedArray(array.items.copy(), array.dtype)


@rule_for("astype")
def _astype(array: ArrayLike, dtype: DTypeLike, *, copy: bool = True) -> ArrayLike:
    if type(array) is Traced:
        return as_type(_checked(np.dtype(dtype)).type, array)
    return _array(array, dtype, copy=copy or None)


@rule_for("item")
def _item(array: ArrayLike, *index: int) -> Number:
    return _as_pythons(objects_of(array).item(*settled(index)))


@rule_for("tolist")
def _to_list(array: ArrayLike) -> object:
    return each(_as_pythons, objects_of(array)).tolist()


def _as_pythons(item: Number) -> Number:
    return cast(type(item.__class__(0).item()), item)


@rule_for("fill")
def _fill(array: TracedArray, value: Number) -> None:
    array.items.fill(None)
    array[...] = value


@rule_for(np.copyto)
def _copy_to(dst: ArrayLike, src: ArrayLike) -> None:
    np.copyto(np.empty(dst.shape, dst.dtype), example_of(src))  # It raises for an unsafe cast.
    dst[...] = src


@rule_for(np.append)
def _append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> ArrayLike:
    parts = [as_traced(arr), as_traced(values)]
    return _joined(np.concatenate, parts, axis=axis)


@rule_for(np.insert)
def _insert(arr: ArrayLike, obj: object, values: ArrayLike, axis: int | None = None) -> ArrayLike:
    array = as_traced(arr)
    items = np.insert(array.items, settled(obj), as_traced(values, array.dtype).items, axis)
    return TracedArray(items, array.dtype)


@rule_for(np.pad)
def _pad(array: ArrayLike, pad_width: object) -> ArrayLike:
    given = as_traced(array)
    return as_traced(np.pad(given.items, settled(pad_width)), given.dtype)


@rule_for(np.full)
def _full(shape: object, fill_value: ArrayLike, dtype: DTypeLike | None = None) -> ArrayLike:
    return _filled(np.full(settled(shape), example_of(fill_value), dtype), fill_value)


@rule_for(np.full_like)
def _full_like(a: ArrayLike, fill_value: ArrayLike, dtype: DTypeLike | None = None) -> ArrayLike:
    return _filled(np.full_like(example_of(a), 0, dtype), fill_value)


def _filled(example: ArrayLike, fill_value: ArrayLike) -> ArrayLike:
    array = writable(example)
    array[...] = as_traced(fill_value)
    return array


def is_small(array: ArrayLike) -> bool:
    """Tell whether a value is a plain array of a few floats, such as a simulator computes with."""
    return type(array) is np.ndarray and array.size <= SMALL and array.dtype.kind == "f"


def writable(array: ArrayLike) -> ArrayLike:
    """Return a new array as one that traced numbers can be written into, if its type allows."""
    if type(array) is not np.ndarray or array.dtype.type not in KINDS:
        return array
    items = np.empty_like(array, object)
    items[...] = objects_of(array)
    return TracedArray(items, array.dtype)


def _like(
    function: Callable[..., ArrayLike], a: ArrayLike, *others: object, **options: object
) -> ArrayLike:
    return writable(function(example_of(a), *others, **options))


def _of_example(function: Callable[..., object], *arguments: object) -> object:
    return function(*example_of(arguments))


_function: Callable[..., ArrayLike]
for _function in _OF_ONE:
    rule_for(_function)(partial(_moved, _function))
for _name in _METHODS:
    rule_for(_name)(partial(_moved, getattr(np.ndarray, _name)))
for _function in _OF_MANY:
    rule_for(_function)(partial(_joined, _function))
for _function in _LIKE:
    rule_for(_function)(partial(_like, _function))
for _function in (np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.isscalar):
    rule_for(_function)(partial(_of_example, _function))
