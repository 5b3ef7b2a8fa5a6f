"""Give each place a hash to compare, and a text to show."""

import re
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from shieldc_runtime.ties.code import members
from shieldc_runtime.ties.libraries import library_name
from shieldc_runtime.ties.values import ABSENT, ATOMS, is_standard_generator
from shieldc_runtime.ties.walk.roots import Definition
from shieldc_runtime.ties.walk.tokens import digest
from shieldc_runtime.ties.walk.walker import Place, Walk

_SHOWN, _ITEMS_SHOWN = 60, 12  # characters, and items of a collection


class Fingerprint(NamedTuple):
    """A value as people read it, and a hash of all that matters in it."""

    text: str
    hash: str
    is_data: bool = True


NOT_SET = Fingerprint(ABSENT.value, "", False)


def fingerprint(walk: Walk, place: Place) -> Fingerprint:
    """Return the fingerprint of a place. Any function or class in it adds its roots to the walk."""
    value, root = place.value, place.root
    if value is ABSENT:
        return NOT_SET
    found, name = digest(walk.tokens(place)), root.name.rstrip("'")
    is_code = callable(value) or hasattr(type(value), "__get__") or root.name != name
    if root.is_attribute and not place.above and is_code and members.is_method(root.layer, name):
        if walk.scope.code == "none" or (root.name != name and not root.has_code):
            return NOT_SET
        owner = members.owner_of(root.layer, name)
        return Fingerprint(f"that of {owner}", found if root.has_code else digest(owner), False)
    is_code = is_code or isinstance(value, Definition) or library_name(value) is not None
    is_code = is_code or (value is None and any(map(callable, place.above)))  # a plain default
    is_data = not (is_code or place.label or is_standard_generator(value))
    # A config or a global may hold a key or a password, which an artifact must not give away.
    text = shown(value, with_text=root.is_attribute and not place.above)
    return Fingerprint(text, found, is_data)


def shown(value: object, *, with_text: bool = True) -> str:
    """Show a value to a person, briefly and in the same way in every process."""
    text = _shown(value, with_text, 0)
    return text if len(text) <= _SHOWN else text[: _SHOWN - 3] + "..."


def _shown(value: Any, with_text: bool, depth: int) -> str:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Enum):
        return value.value if value is ABSENT else f"{type(value).__name__}.{value.name}"
    if type(value) in ATOMS:
        return repr(value) if with_text or not isinstance(value, str | bytes) else "'...'"
    if type(value) is np.ndarray and value.size <= _ITEMS_SHOWN and not value.dtype.hasobject:
        return f"array({_shown(value.tolist(), with_text, depth)}, {value.dtype})"
    if type(value) is np.ndarray:
        return f"an array of {'x'.join(map(str, value.shape))} {value.dtype}"
    if type(value) in (list, tuple, set, frozenset, dict) and depth < 3:
        return _collection(value, with_text, depth + 1)
    if isinstance(value, Definition | type):
        return f"the class {(value.kind if isinstance(value, Definition) else value).__name__}"
    if (name := library_name(value)) is not None:
        return name
    kind = type(value).__name__
    return f"{'an' if re.match('[AEIOUaeiou]', kind) else 'a'} {kind}"


def _collection(value: Any, with_text: bool, depth: int) -> str:
    if len(value) > _ITEMS_SHOWN:
        return f"a {type(value).__name__} of {len(value):,}"
    if type(value) is dict:
        # What is under a key is shown in its own place, if it has one.
        return "{" + ", ".join(f"{_shown(key, True, depth)}: ..." for key in value) + "}"
    items = [_shown(item, with_text, depth) for item in value]
    if type(value) is list:
        return f"[{', '.join(items)}]"
    return f"({', '.join(items)})" if type(value) is tuple else f"{{{', '.join(sorted(items))}}}"
