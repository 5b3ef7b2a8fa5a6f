"""Rules for NumPy's functions of several items: sums, products, choices and searches.

Each asks the real function, on an example, for the type and the shape of its result, and for any
error. It then spells out what NumPy does in primitives.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate

import numpy as np
from numpy.typing import DTypeLike

from shieldc.program.primitives import Number, any_order_sum, is_float, select
from shieldc.tracing.paths.run import current
from shieldc.tracing.values.arrays import (
    ArrayLike,
    Objects,
    TracedArray,
    as_traced,
    as_type,
    compute,
    each,
    example_of,
    from_items,
    objects_of,
    packed,
    settled,
)
from shieldc.tracing.values.dispatch import Unsupported, rule_for
from shieldc.tracing.values.numbers import Traced, apply, number_of
from shieldc.tracing.values.shaping import converted

Axis = int | tuple[int, ...] | None
Combine = Callable[[list[Number]], Number]


def total(terms: Sequence[Number]) -> Number:
    """Add numbers of one type as compiled code does, in an order that is not known."""
    is_rounded = len(terms) > 1 and is_float(terms[0].__class__)
    if is_rounded and current().is_symbolic and Traced in map(type, terms):
        return apply(any_order_sum, *terms)
    return reduce(partial(compute, operator.add), terms)


def _example(
    function: Callable[..., ArrayLike], *arguments: object, **options: object
) -> ArrayLike:
    with np.errstate(all="ignore"):
        found = np.asarray(function(*example_of(arguments), **options))
    if not found.size or found.dtype.kind not in "biuf" or found.dtype == np.float16:
        raise Unsupported  # NumPy computes with halves in a wider type.
    return found


def _items_in(array: ArrayLike, dtype: DTypeLike) -> Objects:
    array = as_traced(array)
    if not array.items.size:
        raise Unsupported
    return array.items if array.dtype == dtype else converted(array, dtype).items


def _rows(items: Objects, axis: Axis) -> list[list[Number]]:
    """List the items that a reduction along some axes combines into each of its results."""
    axes = range(items.ndim) if axis is None else np.atleast_1d(axis).tolist()
    moved = np.moveaxis(items, axes, range(-len(axes), 0)) if items.ndim else items
    return moved.reshape(-1, np.prod([items.shape[at] for at in axes], dtype=int)).tolist()


def _reduction(
    function: Callable[..., ArrayLike],
    combine: Combine,
    a: ArrayLike,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    **options: DTypeLike,
) -> ArrayLike:
    if options.keys() - {"dtype"}:
        raise Unsupported
    example = _example(function, a, axis, keepdims=keepdims, **options)
    if example.dtype == bool and combine is total:
        raise Unsupported
    is_in_its_type = combine not in (_first_largest, _first_smallest, _count, _any, _all)
    items = _items_in(a, example.dtype if is_in_its_type else as_traced(a).dtype)
    results = [as_type(example.dtype.type, combine(row)) for row in _rows(items, axis)]
    return packed(from_items(results, example.shape), example.dtype)


def _mean(terms: list[Number]) -> Number:
    if not is_float(terms[0].__class__):
        raise Unsupported
    return total(terms) / len(terms)


def _variance(terms: list[Number]) -> Number:
    mean = _mean(terms)
    return _mean([(term - mean) * (term - mean) for term in terms])


def _folding(ufunc: np.ufunc) -> Combine:
    return partial(reduce, partial(compute, ufunc))


def _any(terms: list[Number]) -> bool:
    return any(terms)


def _all(terms: list[Number]) -> bool:
    return all(terms)


def _count(terms: list[Number]) -> int:
    return sum(map(bool, terms))


def _first_extreme(beats: Callable[[Number, Number], Number], terms: list[Number]) -> int:
    best = 0
    for at, term in enumerate(terms):
        if is_float(term.__class__) and compute(np.isnan, term):
            return at
        if at and beats(term, terms[best]):
            best = at
    return best


_first_largest = partial(_first_extreme, operator.gt)
_first_smallest = partial(_first_extreme, operator.lt)

for _functions, _combine in (
    ((np.sum, "sum"), total),
    ((np.prod, "prod"), _folding(np.multiply)),
    ((np.mean, "mean"), _mean),
    ((np.var, "var"), _variance),
    ((np.std, "std"), lambda terms: compute(np.sqrt, _variance(terms))),
    ((np.max, np.amax, "max"), _folding(np.maximum)),
    ((np.min, np.amin, "min"), _folding(np.minimum)),
    ((np.any, "any"), _any),
    ((np.all, "all"), _all),
    ((np.count_nonzero,), _count),
    ((np.argmax, "argmax"), _first_largest),
    ((np.argmin, "argmin"), _first_smallest),
):
    rule_for(*_functions)(partial(_reduction, _functions[0], _combine))


@rule_for(np.cumsum, "cumsum")
def _running_sum(a: ArrayLike, axis: int | None = None) -> ArrayLike:
    example = _example(np.cumsum, a, axis)
    if example.ndim != 1:
        raise Unsupported
    sums = accumulate(_items_in(a, example.dtype).flat, partial(compute, np.add))
    return packed(from_items(sums, example.shape), example.dtype)


@rule_for(np.diff)
def _differences(a: ArrayLike) -> ArrayLike:
    if _example(np.diff, a).dtype == bool:
        raise Unsupported
    return as_traced(a)[..., 1:] - as_traced(a)[..., :-1]


def _product(function: Callable[..., ArrayLike], a: ArrayLike, b: ArrayLike) -> ArrayLike:
    """Multiply vectors and matrices."""
    example = _example(function, a, b)
    first, second = (_items_in(each, example.dtype) for each in (a, b))
    if example.dtype == bool or max(first.ndim, second.ndim) > 2:
        raise Unsupported
    if not (first.ndim and second.ndim):
        return packed(each(partial(compute, operator.mul), first, second), example.dtype)
    rows, columns = (
        np.atleast_2d(first),
        np.atleast_2d(second if function is np.inner else second.T),
    )
    multiply = partial(compute, operator.mul)
    sums = [total(list(map(multiply, row, column))) for row in rows for column in columns]
    return packed(from_items(sums, example.shape), example.dtype)


rule_for(np.dot, "dot")(partial(_product, np.dot))
rule_for(np.matmul)(partial(_product, np.matmul))
rule_for(np.inner)(partial(_product, np.inner))


@rule_for(np.outer)
def _outer(a: ArrayLike, b: ArrayLike) -> ArrayLike:
    return np.ravel(as_traced(a))[:, None] * np.ravel(as_traced(b))[None, :]


@rule_for(np.cross)
def _cross(a: ArrayLike, b: ArrayLike) -> ArrayLike:
    example = _example(np.cross, a, b)
    first, second = (_items_in(each, example.dtype) for each in (a, b))
    if first.shape != (3,) or second.shape != (3,):
        raise Unsupported
    parts = [first[i] * second[j] - first[j] * second[i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return packed(from_items(parts, (3,)), example.dtype)


@rule_for(np.linalg.norm)
def _norm(x: ArrayLike, ord: float | None = None, axis: int | None = None) -> ArrayLike:
    example = _example(np.linalg.norm, x, ord, axis)
    items = _items_in(x, example.dtype)
    is_of_vectors = ord is None or items.ndim == 1 or type(axis) is int
    if not is_of_vectors or ord not in (None, 1, 2, np.inf):
        raise Unsupported

    def norm(row: list[Number]) -> Number:
        if ord in (None, 2):
            return compute(np.sqrt, total([item * item for item in row]))
        return (total if ord == 1 else _folding(np.maximum))(list(map(abs, row)))

    return packed(from_items(map(norm, _rows(items, axis)), example.shape), example.dtype)


@rule_for(np.clip)
def _clip(
    a: ArrayLike,
    a_min: ArrayLike = None,
    a_max: ArrayLike = None,
    *,
    min: ArrayLike = None,
    max: ArrayLike = None,
) -> ArrayLike:
    a_min, a_max = a_min if min is None else min, a_max if max is None else max
    if (
        type(a) is Traced
        and a.value.kind in (int, float)
        and {type(a_min), type(a_max)} <= {int, a.value.kind}
    ):
        return apply(np.minimum, apply(np.maximum, a, a_min), a_max)  # the usual case, made quick
    example = _example(np.clip, a, example_of(a_min), example_of(a_max))
    result = packed(_items_in(a, example.dtype).copy(), example.dtype)
    for limit, ufunc in ((a_min, np.maximum), (a_max, np.minimum)):
        if type(limit) is int and example.dtype.kind in "iu":  # NumPy lets it lie beyond the type.
            limit = sorted([limit, np.iinfo(example.dtype).min, np.iinfo(example.dtype).max])[1]
        result = result if limit is None else ufunc(result, limit)
    return result


@rule_for("clip")
def _clip_method(a: ArrayLike, min: ArrayLike = None, max: ArrayLike = None) -> ArrayLike:
    return _clip(a, min, max)


@rule_for(np.round, np.around, "round")
def _round(a: ArrayLike, decimals: int = 0) -> ArrayLike:
    example, decimals = _example(np.round, a), settled(decimals)
    array = packed(_items_in(a, example.dtype).copy(), example.dtype)
    if example.dtype.kind in "iu" and decimals >= 0:
        return array
    if example.dtype.kind != "f" or abs(decimals) > 9:
        raise Unsupported
    if decimals < 0:
        return np.rint(array / 10.0**-decimals) * 10.0**-decimals
    return np.rint(array * 10.0**decimals) / 10.0**decimals if decimals else np.rint(array)


@rule_for(np.where)
def _where(condition: ArrayLike, x: ArrayLike, y: ArrayLike) -> ArrayLike:
    example = _example(np.where, condition, x, y)
    choices = (each(partial(as_type, example.dtype.type), objects_of(one)) for one in (x, y))
    return TracedArray(each(_chosen, _items_in(condition, bool), *choices), example.dtype)


def _chosen(test: Number, if_true: Number, if_false: Number) -> Number:
    run = current()
    is_open = type(test) is Traced and run.is_symbolic and if_true.__class__ is not np.bool_
    # Where a side may be NaN, only a fork shows that the test keeps it out.
    if is_open and all(
        type(side) is not Traced or run.ends(side.value) for side in (if_true, if_false)
    ):
        return apply(select, test, if_true, if_false)
    return select(number_of(test), if_true, if_false)


@rule_for(np.searchsorted, "searchsorted")
def _search_sorted(a: ArrayLike, v: ArrayLike, side: str = "left") -> ArrayLike:
    example, edges = _example(np.searchsorted, a, v, side), settled(a)
    kind = np.result_type(np.asarray(edges), np.asarray(example_of(v)))
    edges = np.asarray(edges, kind)
    if not np.all(edges[:-1] <= edges[1:]):
        raise Unsupported

    def position(number: Number) -> Number:
        low, high = 0, len(edges)
        while low < high:
            middle = (low + high) // 2
            is_before = number <= edges[middle] if side == "left" else number < edges[middle]
            low, high = (low, middle) if is_before else (middle + 1, high)
        return example.dtype.type(low)

    return packed(each(position, _items_in(v, kind)), example.dtype)


@rule_for(np.digitize)
def _digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> ArrayLike:
    edges, side = np.asarray(settled(bins), float), "left" if right else "right"
    if edges[0] > edges[-1]:
        return len(edges) - _search_sorted(edges[::-1], x, side)
    return _search_sorted(edges, x, side)


@rule_for(np.isin)
def _is_in(element: ArrayLike, test_elements: ArrayLike) -> ArrayLike:
    others = list(_items_in(test_elements, as_traced(test_elements).dtype).flat)
    found = each(lambda item: np.bool_(any(item == o for o in others)), as_traced(element).items)
    return np.array(found.tolist(), bool)


@rule_for(np.sort)
def _sorted(a: ArrayLike) -> ArrayLike:
    example, items = _example(np.sort, a), as_traced(a).items
    if example.ndim != 1 or any(compute(np.isnan, item) for item in items):
        raise Unsupported
    return packed(from_items(sorted(items), example.shape), example.dtype)


@rule_for(np.average)
def _average(a: ArrayLike, *, weights: ArrayLike = None) -> ArrayLike:
    if weights is None:
        return np.mean(as_traced(a))
    dtype = _example(np.average, a, weights=example_of(weights)).dtype
    values, shares = (as_traced(each, dtype) for each in (a, weights))
    if values.shape != shares.shape or np.sum(shares) == 0:
        raise Unsupported
    return np.sum(values * shares) / np.sum(shares)


@rule_for(np.ptp)
def _peak_to_peak(a: ArrayLike) -> ArrayLike:
    return np.subtract(np.max(as_traced(a)), np.min(as_traced(a)))


@rule_for(np.trace, "trace")
def _trace(a: ArrayLike) -> ArrayLike:
    return np.sum(np.diagonal(as_traced(a)), -1)


@rule_for(np.einsum)
def _einstein_sum(subscripts: str, first: ArrayLike, second: ArrayLike) -> ArrayLike:
    example = _example(np.einsum, subscripts, first, second)
    inputs, has_arrow, output = subscripts.replace(" ", "").partition("->")
    if not has_arrow or "." in inputs or example.dtype == bool:
        raise Unsupported
    summed = "".join(sorted(set(inputs) - set(output) - {","}))
    arrays = [_items_in(each, example.dtype) for each in (first, second)]
    # Each item's position stands in for it, so that NumPy says which two make up each product.
    positions = [np.arange(each.size).reshape(each.shape) for each in arrays]
    factors = [
        array.ravel()[np.einsum(f"{inputs}->{output}{summed}", *pair)].reshape(example.size, -1)
        for array, pair in (
            (arrays[0], (positions[0], np.ones_like(positions[1]))),
            (arrays[1], (np.ones_like(positions[0]), positions[1])),
        )
    ]
    sums = (total(list(row)) for row in each(partial(compute, operator.mul), *factors))
    return packed(from_items(sums, example.shape), example.dtype)


@rule_for(np.array_equal)
def _array_equal(a1: ArrayLike, a2: ArrayLike) -> bool:
    first, second = as_traced(a1), as_traced(a2)
    return first.items.shape == second.items.shape and bool(np.all(first == second))


@rule_for(np.isclose)
def _is_close(a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8) -> ArrayLike:
    if not all(is_float(each.__class__) for one in (a, b) for each in objects_of(one).flat):
        raise Unsupported
    x, y = (one if np.ndim(example_of(one)) == 0 else as_traced(one) for one in (a, b))
    return np.less_equal(abs(x - y), atol + rtol * abs(y)) & np.isfinite(y) | np.equal(x, y)


@rule_for(np.allclose)
def _all_close(a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8) -> bool:
    return bool(np.all(_is_close(a, b, rtol, atol)))


@rule_for(np.polyval)
def _polynomial(p: ArrayLike, x: ArrayLike) -> ArrayLike:
    point = packed(as_traced(x).items, as_traced(x).dtype)
    result = np.zeros_like(example_of(point))[()]
    for coefficient in as_traced(p):
        result = result * point + coefficient
    return result
