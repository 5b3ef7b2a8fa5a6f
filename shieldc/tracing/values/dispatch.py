"""Answer NumPy when one of its functions, or a method of an array, meets traced numbers.

A function with a rule here, called with arguments that the rule spells out, is traced. In any other
call the numbers are settled first, and NumPy itself does the work. So no keyword is ever dropped.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from inspect import signature
from typing import Any, TypeVar

import numpy as np

from shieldc.program.primitives import Number, comparisons, find
from shieldc.program.primitives.registry import KINDS
from shieldc.tracing.paths.run import current
from shieldc.tracing.paths.stops import Untraceable
from shieldc.tracing.values.arrays import (
    ArrayLike,
    Selected,
    TracedArray,
    as_traced,
    as_type,
    compute,
    each,
    example_of,
    has_traced,
    objects_of,
    packed,
    settled,
)
from shieldc.tracing.values.layouts import laid_out
from shieldc.tracing.values.numbers import Traced

Rule = Callable[..., ArrayLike]
R = TypeVar("R", bound=Rule)

_REDUCTIONS: dict[np.ufunc, object] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
}
_FEW = 8  # items, which are compared with a traced number one by one
_rules: dict[object, Rule] = {}  # by NumPy's function, or by the name of an array's attribute


class Unsupported(Exception):
    """A rule does not cover the arguments that it was given."""


def rule_for(*functions: object) -> Callable[[R], R]:
    """Register the rule for some of NumPy's functions, and for methods of arrays by their names."""

    def register(rule: R) -> R:
        for function in functions:
            if _rules.setdefault(function, rule) is not rule:
                raise ValueError(f"{function} has two rules.")
        return rule

    return register


def functions_with_rules() -> list[object]:
    """List NumPy's functions that have a rule, and the names of the methods that do."""
    return list(_rules)


def call(function: Any, *arguments: object, **options: object) -> ArrayLike:
    """Call one of NumPy's functions, or the method of this name, on values that may be traced."""
    rule, out = _rules.get(function), options.get("out")
    arguments = tuple(map(Selected.unwrapped, arguments))
    others = {name: value for name, value in options.items() if name != "out"}
    name = function if isinstance(function, str) else function.__name__
    real = partial(_call_method, name) if isinstance(function, str) else function
    if rule is not None and _accepts(rule, len(arguments), *others):
        with suppress(Unsupported):
            result = laid_out(rule(*arguments, **others), real, arguments, others)
            return result if out is None else _written_to(out, result)
    return call_settled(real, name, arguments, options)


def _call_method(name: str, array: object, /, *others: object, **named: object) -> object:
    return getattr(array, name)(*others, **named)


def call_settled(
    function: Rule, name: str, arguments: Sequence[object], options: Mapping[str, object]
) -> ArrayLike:
    """Call a real function on plain numbers. It may edit a traced array, but not view one."""
    refusal = f"it passes a traced number to `{name}`, in a way that shieldc cannot follow"
    try:
        plain, named = settled(list(arguments)), settled(dict(options))
    except Untraceable as stop:
        stop.reason = refusal
        raise
    given = [*enumerate(arguments), *options.items()]
    arrays = {key: value for key, value in given if type(value) is TracedArray}
    copies = {key: value.plain().copy("K") for key, value in arrays.items()}
    before = {key: copy.tobytes() for key, copy in copies.items()}
    plain = [copies.get(at, value) for at, value in enumerate(plain)]
    result = function(*plain, **{key: copies.get(key, value) for key, value in named.items()})
    for key, copy in copies.items():
        if copy.tobytes() != before[key]:
            arrays[key][...] = copy
        if result is copy:
            return arrays[key]
    parts = result if isinstance(result, list | tuple) else [result]
    views = (part for part in parts if isinstance(part, np.ndarray))
    if any(np.may_share_memory(view, copy) for view in views for copy in copies.values()):
        raise Untraceable(refusal)
    return result


def _written_to(out: ArrayLike, result: ArrayLike) -> ArrayLike:
    if (out.dtype, out.shape) != (result.dtype, result.shape):
        raise Unsupported  # NumPy may then compute in another type.
    out[...] = result
    return out


@cache
def _accepts(rule: Rule, n_arguments: int, *keywords: str) -> bool:
    try:
        signature(rule).bind(*range(n_arguments), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


def _on_function(
    self: object, function: Any, types: object, arguments: Sequence[object], options: Any
) -> ArrayLike:
    return call(function, *arguments, **options)


def _on_ufunc(
    self: object, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any
) -> ArrayLike:
    if method == "__call__" and not options and all(map(_is_scalar, inputs)) and _is_simple(ufunc):
        return compute(ufunc, *inputs)
    inputs = tuple(map(Selected.unwrapped, inputs))
    (out,) = options.pop("out") if len(options.get("out", ())) == 1 else (None,)
    is_plain_call = method == "__call__" and not options and all(map(_is_numeric, inputs))
    if out is not None and not options:  # It raises if the result may not be written there.
        with np.errstate(all="ignore"):
            getattr(ufunc, method)(*example_of(inputs), out=np.empty(out.shape, out.dtype))
    if is_plain_call and _is_simple(ufunc):
        result = laid_out(elementwise(ufunc, *inputs), ufunc, inputs, {})
    elif is_plain_call and ufunc in _rules:
        result = call(ufunc, *inputs)
    elif out is not None and options:
        return call_settled(getattr(ufunc, method), ufunc.__name__, inputs, options | {"out": out})
    elif method == "reduce" and ufunc in _REDUCTIONS:
        result = call(_REDUCTIONS[ufunc], *inputs, **{"axis": 0, **options})
    else:
        result = call_settled(getattr(ufunc, method), ufunc.__name__, inputs, options)
    if out is None:
        return result
    out[...] = result if isinstance(result, np.ndarray) else as_type(out.dtype.type, result)
    return out


def _is_scalar(value: object) -> bool:
    return type(value) is Traced or type(value) in KINDS


def _is_numeric(value: object) -> bool:
    is_plain = type(value) in (np.ndarray, TracedArray, list, tuple) or _is_scalar(value)
    return is_plain and np.asarray(example_of(value)).dtype.type in KINDS


def _is_simple(ufunc: np.ufunc) -> bool:
    """Tell whether a function takes numbers to one number, and runs none of the user's code."""
    return ufunc.nout == 1 and ufunc.signature is None and not ufunc.types[0].startswith("O")


def elementwise(ufunc: np.ufunc, *inputs: ArrayLike) -> ArrayLike:
    """Apply a function item by item."""
    with np.errstate(all="ignore"):
        dtype = np.asarray(ufunc(*example_of(inputs))).dtype
    primitive = find(ufunc, len(inputs))
    is_order = primitive and primitive.narrow and primitive not in _EQUALITIES
    is_long = any(type(x) is np.ndarray and x.size > _FEW and not has_traced(x) for x in inputs)
    if is_order and is_long and Traced in map(type, inputs) and not current().is_symbolic:
        return _compared(ufunc, *inputs)
    return packed(each(partial(compute, ufunc), *map(objects_of, inputs)), dtype)


_EQUALITIES = comparisons.EQUAL, comparisons.NOT_EQUAL


def _compared(ufunc: np.ufunc, first: ArrayLike, second: ArrayLike) -> ArrayLike:
    """Compare a long array with a traced number, by halving what is still open."""
    number, array = (first, second) if type(first) is Traced else (second, first)

    def compare(one: Number, many: ArrayLike) -> ArrayLike:
        return ufunc(one, many) if number is first else ufunc(many, one)

    ends = current().ends(number.value)
    while ends is not None:
        low, high = (compare(end, array) for end in ends)
        still_open = np.sort(array[low != high])
        if not len(still_open):
            return low
        bool(compare(number, still_open[len(still_open) // 2]))
        before, ends = ends, current().ends(number.value)
        if ends == before:
            break
    return packed(each(partial(compute, ufunc), objects_of(first), objects_of(second)), bool)


def _attribute(self: Traced | TracedArray, name: str) -> object:
    """Return an attribute of an array, or of one of NumPy's numbers, which has the same."""
    if name in ("shape", "ndim", "size", "dtype", "itemsize", "nbytes"):
        return getattr(example_of(self), name)
    if name in ("T", "real"):
        return self if name == "real" or type(self) is Traced else call(np.transpose, self)
    if name == "flat":
        return _Flat(as_traced(self))
    if callable(getattr(self.__class__, name)):
        return partial(call, name, self)
    return call_settled(getattr, name, (self, name), {})


class _Flat:
    """Stands for `array.flat`."""

    def __init__(self, array: TracedArray) -> None:
        self._array = array

    def __iter__(self) -> Any:
        return iter(self._array.items.flat)

    def __len__(self) -> int:
        return self._array.items.size

    def __getitem__(self, index: object) -> ArrayLike:
        return TracedArray(self._array.items.flatten(), self._array.dtype)[index]

    def __setitem__(self, index: object, value: ArrayLike) -> None:
        self._array.items.flat[settled(index)] = as_traced(value, self._array.dtype).items


for _kind in (Traced, TracedArray):
    _kind.__array_ufunc__, _kind.__array_function__ = _on_ufunc, _on_function
    _kind.attribute_of_array = _attribute
