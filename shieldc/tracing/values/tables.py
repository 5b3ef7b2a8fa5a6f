"""Constant lists, tuples, dictionaries, sets and arrays, which a traced number can index.

A real one would settle the index, and so fork once for each entry. Here `grid[row][column]` gives a
traced entry instead. The run forks only on the entry's **form**: on whether it is a number or a
pair, or on which text it is. For any other use, a table settles into the real object.
"""

import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from copy import copy, deepcopy
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np

from shieldc.program.primitives import Lookup, Number
from shieldc.program.primitives.registry import KINDS
from shieldc.tracing.values.arrays import Selected, TracedArray, from_items, has_traced, settled
from shieldc.tracing.values.numbers import Traced, cast, number_of
from shieldc.tracing.values.positions import Positions, is_index, looked_up

Entry = Callable[[Number], object]  # of an index that is in range

FEW = 4  # items, which are not worth a table


class Candidates:
    """Read-only collections of one type, with the same length or the same keys."""

    def __init__(self, each: Any) -> None:
        """`each` is a list of them, or an array with one more axis."""
        self.each, self.first = each, each[0]
        self._deeper: dict[int, Column] = {}

    def entries(self, depth: int = 1) -> "Column":
        """Return what all of them have so many indices deep, in one row."""
        if depth not in self._deeper:
            if isinstance(self.each, np.ndarray):
                found: Any = self.each.reshape(-1, *self.each.shape[1 + depth :])
            else:
                rows = map(dict.values, self.each) if isinstance(self.first, dict) else self.each
                found = list(chain.from_iterable(rows))
            self._deeper[depth] = Column(found)
        return self._deeper[depth]

    @cached_property
    def keys(self) -> dict[Hashable, int]:
        """The position of each key of a dictionary."""
        return {key: at for at, key in enumerate(self.first)}

    @cached_property
    def positions(self) -> Positions:
        """Where each key, member or item of the first is."""
        return Positions(
            list(set(self.first) if isinstance(self.first, set | frozenset) else self.first)
        )


class Column:
    """Values in a row, of which a traced index picks one."""

    def __init__(self, values: Any) -> None:
        self._values, self._entries = values, dict[int, Entry]()

    def __getitem__(self, index: Number) -> object:
        if type(index) is not Traced and not is_worth_a_table(value := self._values[index]):
            return value
        forms, n_forms = self._forms
        form = number_of(looked_up(self._form_of, index)) if n_forms > 1 else 0
        if form not in self._entries:
            values = self._values
            if n_forms > 1:  # The others are never read, and so may as well be of this form.
                own = int(np.argmax(forms == form))
                values = _only(values, forms == form, own)
            self._entries[form] = _entry_among(values)
        return self._entries[form](index)

    @cached_property
    def _form_of(self) -> Lookup:
        return Lookup(self._forms[0], int)

    @cached_property
    def _forms(self) -> tuple[Any, int]:
        values = self._values
        if isinstance(values, np.ndarray):
            if values.ndim > 1 or values.dtype.type in KINDS:
                return None, 1
            distinct, codes = np.unique(values, return_inverse=True)
            return codes, len(distinct)
        kinds = set(map(type, values))
        if len(kinds) == 1 and kinds <= KINDS:
            return None, 1
        forms = values if kinds == {str} and not _is_a_map(values) else _forms_of(values)
        numbers = {form: at for at, form in enumerate(dict.fromkeys(forms))}
        return np.fromiter(map(numbers.__getitem__, forms), np.int32), len(numbers)


def is_worth_a_table(value: object) -> bool:
    """Tell whether a value is a collection of more than a few items, at any depth."""
    if type(value) is np.ndarray:
        return value.size > FEW
    if not isinstance(value, list | tuple | dict | set | frozenset) or hasattr(value, "_fields"):
        return False
    items = value.values() if isinstance(value, dict) else value
    is_a_set = isinstance(value, set | frozenset)
    return is_a_set or len(value) > FEW or any(map(is_worth_a_table, items))


def _is_a_map(texts: Sequence[object]) -> bool:
    """Tell whether some values are the rows of a map, which code will index further."""
    first = texts[0]
    is_long = type(first) is str and len(texts) > 1 and len(first) > 2 * FEW
    return is_long and all(type(text) is str and len(text) == len(first) for text in texts)  # type: ignore[arg-type]


def _forms_of(values: Sequence[Any]) -> list[object]:
    def form(value: Any) -> object:
        if type(value) in KINDS:
            return type(value)
        if isinstance(value, list | tuple) or is_a_map:
            return type(value), len(value)
        if isinstance(value, dict):
            return type(value), repr(list(value))
        return (str, value) if type(value) is str else id(value)

    is_a_map = _is_a_map(values)
    return list(map(form, values))


def _only(values: Any, is_kept: Any, first: int) -> Any:
    if isinstance(values[first], str) and not _is_a_map(values):
        return [values[first]]
    return [value if kept else values[first] for value, kept in zip(values, is_kept, strict=True)]


def _entry_among(values: Any) -> Entry:
    """Return what gives one of some values of one form."""
    first = values[0]
    if type(first) in KINDS:
        numbers = np.asarray(values, type(first))
        if type(first) is float and np.isnan(numbers).any():  # `in` finds a NaN by its identity.
            return lambda index: values[number_of(index)]
        if numbers.tobytes() == numbers[:1].tobytes() * len(numbers):
            return lambda index: first
        return partial(looked_up, Lookup(numbers, type(first)))
    if isinstance(values, np.ndarray) and values.ndim > 1:
        if first.size > FEW or first.dtype.type not in KINDS:
            return partial(Table, Candidates(values))
        columns = [Column(each) for each in values.reshape(len(values), -1).T]
        return partial(_small_array, columns, first)
    if isinstance(first, tuple) and (len(first) <= FEW or hasattr(first, "_fields")):
        parts = [Column(list(each)) for each in zip(*values, strict=True)]
        return lambda index: tuple.__new__(type(first), [part[index] for part in parts])
    if isinstance(first, list | tuple | dict) or _is_a_map(values):
        return partial(Table, Candidates(values))
    return lambda index: table_of(first) if is_worth_a_table(first) else first


def _small_array(columns: list[Column], example: Any, index: Number) -> TracedArray:
    items = from_items([column[index] for column in columns], example.shape)
    items.flags.writeable = False  # The real one is a view of the table.
    return TracedArray(items, example.dtype)


def table_of(value: Any) -> "Table":
    """Return a table for a read-only collection."""
    return Table(Candidates(value[None] if type(value) is np.ndarray else [value]), 0)


class Table(Selected):
    """One of some candidates. Which one may be a traced number."""

    __slots__ = ("_candidates", "_which")

    def __init__(self, candidates: Candidates, which: Number) -> None:
        self._candidates, self._which = candidates, which

    @property
    def stands_for(self) -> Any:  # type: ignore[override]
        """The real collection."""
        return self._candidates.each[number_of(self._which)]

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # so that the simulator's `isinstance` goes its usual way
        first = self._candidates.first
        return next(
            (kind for kind in (list, dict, set, frozenset) if isinstance(first, kind)), type(first)
        )

    def __len__(self) -> int:
        return len(self._candidates.first)

    def __iter__(self) -> Iterator[Any]:
        if isinstance(first := self._candidates.first, dict | set | frozenset):
            return iter(first)
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        candidates, first = self._candidates, self._candidates.first
        if isinstance(first, dict):
            at = self._position_of_key(key)
            if at >= 0:
                return candidates.entries()[self._which * len(first) + at]
        elif not isinstance(first, set | frozenset):
            is_array = isinstance(first, np.ndarray)
            indices = key if is_array and type(key) is tuple else (key,)
            sizes = first.shape if is_array else (len(first),)
            if 0 < len(indices) <= len(sizes) and all(map(is_index, indices)):
                flat = self._which
                for axis, (index, size) in enumerate(zip(indices, sizes, strict=False)):
                    at = _in_range(index, size)
                    flat = at if len(candidates.each) == 1 and not axis else flat * size + at
                return candidates.entries(len(indices))[flat]
        return self.stands_for[settled(key)]

    def __contains__(self, item: object) -> bool:
        first = self._candidates.first
        is_one = isinstance(first, dict) or len(self._candidates.each) == 1
        at = (
            self._candidates.positions.of(item)
            if is_one and type(first) is not np.ndarray
            else None
        )
        if at is not None:
            return bool(at >= 0)
        return settled(item) in (first if isinstance(first, dict) else self.stands_for)

    def __getattr__(self, name: str) -> Any:
        first = self._candidates.first
        if name == "get" and isinstance(first, dict):
            return self._get
        return getattr(
            first if name in ("shape", "dtype", "ndim", "size") else self.stands_for, name
        )

    def _get(self, key: object, default: object = None) -> object:
        is_there = key in self
        return self[key] if is_there else default

    def _position_of_key(self, key: object) -> Number:
        at = self._candidates.positions.of(key) if has_traced(key) else None
        return self._candidates.keys.get(settled(key), -1) if at is None else at

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.stands_for, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*map(Selected.unwrapped, inputs), **options)


def _in_range(index: Number, size: int) -> Number:
    index = cast(int, index)
    if 0 <= index < size:
        return index
    if not -size <= index < 0:
        raise IndexError("index out of range")
    return index + size


def _forwarded(function: Callable[..., object], *, is_reflected: bool = False) -> Any:
    def method(self: Table, *others: object) -> object:
        operands = [self.stands_for, *map(Selected.unwrapped, others)]
        return function(*(operands[::-1] if is_reflected else operands))

    return method


_ARITHMETIC = "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor"
_OTHERS = "eq", "ne", "lt", "le", "gt", "ge", "neg", "invert", "abs", "setitem", "delitem"
for _name in (*_ARITHMETIC, *(f"i{name}" for name in _ARITHMETIC), *_OTHERS):
    setattr(Table, f"__{_name}__", _forwarded(getattr(operator, f"__{_name}__")))
for _name in _ARITHMETIC:
    _function = getattr(operator, f"__{_name}__")
    setattr(Table, f"__r{_name}__", _forwarded(_function, is_reflected=True))
for _function in (hash, repr, str, format, reversed, copy, deepcopy, bool):
    setattr(Table, f"__{_function.__name__}__", _forwarded(_function))
