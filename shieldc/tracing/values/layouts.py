"""Give a new array the order in memory that NumPy would. That decides if `ravel` is a view."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from shieldc.tracing.paths.stops import Untraceable
from shieldc.tracing.values.arrays import ArrayLike, TracedArray, example_of


def laid_out(
    result: ArrayLike,
    function: Callable[..., ArrayLike],
    arguments: Sequence[object],
    options: Mapping[str, object],
) -> ArrayLike:
    """Return the result of a rule for `function`. Rules work row by row, and NumPy need not."""
    items = _items(result)
    if items is None or items.ndim < 2:
        return result
    given = [each for each in map(_items, [*arguments, *options.values()]) if each is not None]
    if all(each.flags.c_contiguous for each in given) or _is_view(items, given):
        return result
    examples = [*map(example_of, arguments)]
    try:
        with np.errstate(all="ignore"):
            example = function(*examples, **{key: example_of(options[key]) for key in options})
    except (ArithmeticError, LookupError, ValueError):
        raise Untraceable("it computes with an array that is not stored row by row") from None
    if _is_view(example, examples):  # It only rearranges, which its rule leaves to NumPy.
        return result
    ordered = np.empty_like(example, items.dtype, shape=items.shape)
    ordered[...] = items
    return TracedArray(ordered, result.dtype) if type(result) is TracedArray else ordered


def _items(value: ArrayLike) -> ArrayLike:
    if type(value) is TracedArray:
        return value.items
    return value if type(value) is np.ndarray else None


def _is_view(array: ArrayLike, others: Sequence[object]) -> bool:
    return any(type(each) is np.ndarray and np.may_share_memory(array, each) for each in others)
