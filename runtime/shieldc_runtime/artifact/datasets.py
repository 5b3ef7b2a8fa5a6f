"""The datasets that an artifact can have, and checked access to them. See docs/artifact.md."""

import json
from typing import Any, NamedTuple

import numpy as np

from shieldc_runtime.core.records import Array, Ints
from shieldc_runtime.core.states import ByFunction, ByKey, ByKeyFunction, ByStateId, StateMap
from shieldc_runtime.core.successors import SuccessorSets

Datasets = dict[str, Array]


class Dataset(NamedTuple):
    """Says which hashed part of an artifact a dataset belongs to, and what types it may have."""

    part: str
    types: str  # NumPy's codes, or S for text


DATASETS = {
    "winning_region": Dataset("tables", "b1"),
    "safe_actions": Dataset("tables", "b1"),
    "risk/bounds": Dataset("tables", "f8"),
    "risk/limit": Dataset("risk", "f8"),
    "risk/horizon": Dataset("risk", "i8"),
    "model/shape": Dataset("support", "i8"),
    "model/indptr": Dataset("support", "i4"),
    "model/targets": Dataset("support", "i4"),
    "model/terminated": Dataset("support", "b1"),
    "model/terminal": Dataset("support", "b1"),
    "model/placeless": Dataset("support", "b1"),
    "model/keys": Dataset("support", "u1"),
    "model/parts": Dataset("support", "S"),
    "model/probabilities": Dataset("probabilities", "f4 f8"),
    "model/rewards": Dataset("rewards", "f4 f8"),
    "model/starts": Dataset("starts", "i4"),
    "grid/axes": Dataset("support", "S"),
    "grid/lasts": Dataset("support", "i4"),
    "grid/exits": Dataset("support", "u1"),
    "grid/action_bounds": Dataset("support", "f4 f8"),
    "grid/action_cells": Dataset("support", "i8"),
    "labels/letters": Dataset("labels", "S"),
    "labels/of_state": Dataset("labels", "u1 u2 u4"),
    "labels/of_outcome": Dataset("labels", "u1 u2 u4"),
    "labels/signals": Dataset("labels", "S"),
    "labels/reads_reward": Dataset("labels", "b1"),
    "monitor/transitions": Dataset("monitor", "i4"),
    "monitor/accepting": Dataset("monitor", "b1"),
    "monitor/initial": Dataset("monitor", "i8"),
    "monitor/safe_endings": Dataset("monitor", "b1"),
    "monitor/deadline": Dataset("monitor", "i8"),
    "environment/binding": Dataset("environment", "S"),
    "environment/ties": Dataset("environment", "S"),
    "environment/dependencies": Dataset("environment", "S"),
    "environment/starts": Dataset("environment", "u8"),
    "environment/tiles": Dataset("environment", "u4"),
    "about/names": Dataset("about", "S"),
    "about/blame": Dataset("about", "i4"),
    "about/answers": Dataset("about", "i4"),
    "about/code": Dataset("about", "S"),
    "about/spec": Dataset("about", "S"),
    "about/origin": Dataset("about", "S"),
}


class Reader:
    """Hands out datasets once their shapes and indices are checked, as a digest can be forged."""

    def __init__(self, datasets: Datasets) -> None:
        self.datasets = datasets

    def array(self, name: str, *shape: int, below: int | None = None) -> Array:
        """Return a dataset, which must have this shape and, if given, only values under `below`."""
        array = self.datasets[name]
        require(array.shape == shape, name)
        if array.dtype == np.bool_:
            below = 2
        if below is not None:
            # Read as unsigned, a negative index is too large.
            require(not array.size or array.view(f"u{array.itemsize}").max() < below, name)
        return array

    def optional(self, name: str, *shape: int, below: int | None = None) -> Array | None:
        """Return a dataset as `array` does, or None if the artifact lacks it."""
        return self.array(name, *shape, below=below) if name in self.datasets else None

    def json(self, name: str) -> Any:
        """Parse a dataset that holds JSON text."""
        return json.loads(self.datasets[name].item())

    def tiles(self, n_states: int) -> Ints | None:
        """Return the map, if there is one."""
        tiles = self.datasets.get("environment/tiles")
        require(tiles is None or (tiles.ndim == 2 and tiles.size == n_states), "environment/tiles")
        return tiles

    def state_map(self, kind: str, n_states: int, *, by_value: bool) -> StateMap:
        """Return the state map of this kind."""
        if "model/keys" not in self.datasets:
            return {each.kind: each for each in (StateMap, ByFunction, ByStateId)}[kind]()
        keys = tuple(self.datasets["model/keys"].tobytes().decode().split("\n"))
        require(len(keys) == n_states, "model/keys")
        return {each.kind: each for each in (ByKey, ByKeyFunction)}[kind](keys, by_value)


OPTIONAL_COLUMNS = ("probabilities", "rewards", "terminated")


def encode_dynamics(dynamics: SuccessorSets) -> Datasets:
    """Return the datasets that every kind of successor set has."""
    shape = np.array([dynamics.n_states, dynamics.n_actions], np.int64)
    required = {"shape": shape, "indptr": dynamics.indptr, "targets": dynamics.first_targets}
    optional = {name: getattr(dynamics, name) for name in OPTIONAL_COLUMNS}
    return present({f"model/{name}": array for name, array in (required | optional).items()})


def require(holds: object, name: str) -> None:
    """Raise `ValueError` about the dataset `name` unless `holds` is true."""
    if not holds:
        raise ValueError(f"{name} has a wrong shape or value")


def as_json(value: object) -> Array:
    """Return a dataset that holds a value as canonical JSON text."""
    return np.array(json.dumps(value, sort_keys=True, separators=(",", ":")).encode())


def present(datasets: dict[str, Array | None]) -> Datasets:
    """Return the datasets that are not None."""
    return {name: array for name, array in datasets.items() if array is not None}
