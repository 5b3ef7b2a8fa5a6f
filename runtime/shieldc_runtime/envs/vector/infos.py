"""Edit vector infos, where `key` has an array over the lanes and `_key` says which have it."""

from typing import Any

import numpy as np

from shieldc_runtime.core.records import Array, Bools

Infos = dict[str, Any]


def extended(infos: Infos, values: dict[str, Array], lanes: Bools) -> Infos:
    """Add the shield's values for these lanes, moving any `action_mask` to `env_action_mask`."""
    result = dict(infos)
    for prefix in ("", "_"):
        if f"{prefix}action_mask" in infos:
            result[f"{prefix}env_action_mask"] = infos[f"{prefix}action_mask"]
    for key, value in values.items():
        result[key], result[f"_{key}"] = value, lanes.copy()
    return result


def restricted(infos: Infos, lanes: Bools) -> Infos:
    """Return a copy of the infos in which only these lanes have values."""
    result = {}
    for key in _keys(infos):
        if (has := infos[f"_{key}"] & lanes).any():
            value = infos[key]
            result[key] = restricted(value, lanes) if isinstance(value, dict) else value.copy()
            result[f"_{key}"] = has
    return result


def merged(first: Infos, second: Infos) -> Infos:
    """Combine two infos that describe different lanes."""
    result = first | second
    for key in set(_keys(first)) & set(_keys(second)):
        has = second[f"_{key}"]
        if isinstance(first[key], dict):
            result[key] = merged(first[key], second[key])
        else:
            result[key] = np.where(has, second[key].T, first[key].T).T
        result[f"_{key}"] = first[f"_{key}"] | has
    return result


def _keys(infos: Infos) -> list[str]:
    return [key for key in infos if f"_{key}" in infos]
