"""Rebuild an immutable record, which is a tuple or a frozen dataclass, with other parts."""

from collections.abc import Callable
from copy import copy
from dataclasses import fields
from functools import lru_cache
from typing import Any


@lru_cache(1024)
def is_frozen_record(kind: Any) -> bool:
    """Tell whether a class is a frozen dataclass whose `==` sees every field."""
    options = getattr(kind, "__dataclass_params__", None)
    return (
        bool(options and options.frozen and options.eq)
        and kind.__eq__.__code__.co_qualname.startswith("__create_fn__")  # It is not the user's.
        and all(field.compare for field in fields(kind))
    )


def mapped(value: Any, convert: Callable[[Any], object]) -> Any:
    """Convert all that is no record, at any depth. A record in which nothing changes is kept."""
    kind: Any = type(value)
    if issubclass(kind, tuple):
        items = [mapped(item, convert) for item in value]
        is_same = all(new is old for new, old in zip(items, value, strict=True))
        return value if is_same else tuple.__new__(kind, items)
    if not is_frozen_record(kind):
        return convert(value)
    for field in fields(kind):
        if (new := mapped(old := getattr(value, field.name), convert)) is not old:
            object.__setattr__(value := copy(value), field.name, new)
    return value
