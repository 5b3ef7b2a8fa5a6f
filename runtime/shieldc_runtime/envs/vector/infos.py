"""Vector infos: under each key an array over the lanes, and under `_key` the lanes that have it."""

from typing import Any

import numpy as np

from shieldc_runtime.core.records import Array

Infos = dict[str, Any]


def extended(infos: Infos, values: dict[str, Array], lanes: Array) -> Infos:
    """With the shield's values for these lanes. The environment's own mask makes way."""
    result = dict(infos)
    for prefix in ("", "_"):
        if f"{prefix}action_mask" in infos:
            result[f"{prefix}env_action_mask"] = infos[f"{prefix}action_mask"]
    for key, value in values.items():
        result[key], result[f"_{key}"] = value, lanes.copy()
    return result


def restricted(infos: Infos, lanes: Array) -> Infos:
    result = {}
    for key in _keys(infos):
        if (has := infos[f"_{key}"] & lanes).any():
            value = infos[key]
            result[key] = restricted(value, lanes) if isinstance(value, dict) else value.copy()
            result[f"_{key}"] = has
    return result


def merged(first: Infos, second: Infos) -> Infos:
    """Of infos for different lanes."""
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
