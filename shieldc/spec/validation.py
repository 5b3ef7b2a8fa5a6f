"""Check plain data against the schema, going on after a mistake where that is possible."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from shieldc.errors import Place, Problems, dotted
from shieldc.spec import schema
from shieldc.text import nearest, shortened, unknown

_EXPECTED = {
    "model_type": "expected a mapping of keys to values",
    "dict_type": "expected a mapping of keys to values",
    "int_type": "expected a whole number",
    "float_type": "expected a number",
    "bool_type": "expected true or false",
}


def validate(data: Mapping[Any, Any], problems: Problems) -> tuple[schema.SpecFile, list[Place]]:
    """Return the spec without the sections that are too wrong to read, and their places."""
    data = _copied(data)
    dropped: list[Place] = []
    while True:
        try:
            return schema.SpecFile.model_validate(data), dropped
        except ValidationError as failure:
            errors = failure.errors(include_url=False)
        # Unknown keys go first: one misspelt key is also a missing one.
        unknown_keys = [
            error for error in errors if error["type"] in ("extra_forbidden", "invalid_key")
        ]
        for error in unknown_keys:
            _repair_key(data, error["loc"], problems)
        if unknown_keys:
            continue
        for error in errors:
            place = error["loc"]
            problems.add(_with_text_names(place), _message(error))
            by_name = place[0] in ("labels", "properties") and "[key]" not in place
            dropped.append(place[: 2 if by_name else 1])
        for section in dropped:
            _value_at(data, section[:-1]).pop(section[-1], None)


def _copied(value: object, depth: int = 5) -> Any:
    """Copy nested mappings, since YAML aliases share them and a caller's must not change."""
    if depth and isinstance(value, Mapping):
        return {k: v if k == "kwargs" else _copied(v, depth - 1) for k, v in value.items()}
    if isinstance(value, list | tuple) and any(isinstance(item, Mapping) for item in value[:1]):
        return [_copied(item, 1) for item in value]
    return value


def _value_at(data: Any, place: Place) -> Any:
    for key in place:
        # One value may stand for a list of one.
        data = data.get(key, data if key == 0 else {}) if isinstance(data, Mapping) else data[key]
    return data


def _with_text_names(place: Place) -> Place:
    named = place[0] in ("labels", "properties")
    return tuple(str(key) if named and i == 1 else key for i, key in enumerate(place))


def _section_at(place: Place) -> type[schema.Section]:
    match place:
        case ("labels", _):
            return schema.Label
        case ("properties", _):
            return schema.Property
        case (*_, "frequency"):
            return schema.Frequency
        case ("state", _):
            return schema.Variable
        case ("actions",):
            return schema.Actions
        case ("explore",):
            return schema.Explore
        case ("env",):
            return schema.Env
        case (*_, "dfa"):
            return schema.Dfa
        case (*_, "transitions", _):
            return schema.Transition
    return schema.SpecFile


def _repair_key(data: object, place: Place, problems: Problems) -> None:
    """Note the unknown keys of a section, and rename each to the key that it likely means."""
    section, keys = _value_at(data, place[:-1]), _section_at(place[:-1]).model_fields
    known = [field.alias or name for name, field in keys.items()]
    for key in [key for key in section if key not in known]:
        problems.add((*_with_text_names(place)[:-1], str(key)), unknown("key", str(key), known))
        value, guess = section.pop(key), nearest(str(key), known)
        if guess is not None and guess not in section:
            section[guess] = value
            old, new = (*place[:-1], key), (*place[:-1], guess)
            lines = problems.lines
            lines |= {new + at[len(old) :]: lines[at] for at in lines if at[: len(old)] == old}


def _message(error: ErrorDetails) -> str:
    place = _with_text_names(tuple(key for key in error["loc"] if key != "[key]"))
    if error["type"] == "missing":
        return f"{dotted(place[:-1])} needs the key {place[-1]!r}."
    expected = _EXPECTED.get(error["type"]) or error["msg"].removeprefix("Value error, ")
    expected = expected.replace("Input should be", "expected")
    given = "nothing" if error["input"] is None else shortened(repr(error["input"]))
    name = next(key for key in reversed(place) if isinstance(key, str))
    return f"{name}: {expected}, but got {given}."
