"""A shield as named datasets, and back. docs/artifact.md specifies them."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

import numpy as np

from shieldc_runtime.binding import Binding, Parameter, StateSource
from shieldc_runtime.dynamics import Dynamics
from shieldc_runtime.labelling import Labelling, Letter
from shieldc_runtime.model import Model
from shieldc_runtime.monitor import Deadline, Monitor
from shieldc_runtime.records import Array

if TYPE_CHECKING:
    from shieldc_runtime.shield import Shield

FORMAT_VERSION = 2


class Dataset(NamedTuple):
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
    "model/keys": Dataset("support", "u1"),
    "model/probabilities": Dataset("probabilities", "f4 f8"),
    "model/rewards": Dataset("rewards", "f4 f8"),
    "model/starts": Dataset("starts", "i4"),
    "labels/letters": Dataset("labels", "S"),
    "labels/of_state": Dataset("labels", "u1 u2 u4"),
    "labels/of_outcome": Dataset("labels", "u1 u2 u4"),
    "labels/reads_reward": Dataset("labels", "b1"),
    "monitor/transitions": Dataset("monitor", "i4"),
    "monitor/accepting": Dataset("monitor", "b1"),
    "monitor/initial": Dataset("monitor", "i8"),
    "monitor/safe_endings": Dataset("monitor", "b1"),
    "monitor/deadline": Dataset("monitor", "i8"),
    "environment/binding": Dataset("environment", "S"),
    "environment/ties": Dataset("environment", "S"),
    "environment/tiles": Dataset("environment", "u4"),
    "about/names": Dataset("about", "S"),
    "about/blame": Dataset("about", "i4"),
    "about/spec": Dataset("about", "S"),
    "about/origin": Dataset("about", "S"),
}


def encode(shield: Shield) -> dict[str, Array]:
    monitor, binding = shield.monitor, shield.binding
    names: dict[str, Any] = {"monitor_states": monitor.names, "culprits": monitor.culprits}
    if shield.format_version == 1:
        environment = {"environment/binding": _json({n: getattr(binding, n) for n in _BINDING_1})}
        monitor = replace(monitor, deadline=None)
    else:
        environment = {"environment/ties": _json(_encode_ties(binding))}
        names["deadline"] = monitor.deadline and monitor.deadline.culprit
    return _present(
        {
            **encode_model(shield.model),
            **encode_monitor(monitor),
            "winning_region": shield.winning_region,
            "safe_actions": shield.safe_actions,
            "risk/bounds": shield.risk_bounds,
            "risk/limit": None if shield.risk is None else np.array(shield.risk, np.float64),
            "risk/horizon": None if shield.horizon is None else np.array(shield.horizon, np.int64),
            **environment,
            "environment/tiles": binding.tiles,
            "about/names": _json(names),
            "about/blame": monitor.blame,
            "about/spec": np.array(shield.spec.encode()),
            "about/origin": _json(shield.origin),
        }
    )


_BINDING_1 = (
    "state_source", "model_is_table", "renumbered", "table_hashes", "wrappers", "declared_labels",
    "tile_labels", "env_label_fn", "label_method",
)  # fmt: skip


def _encode_ties(binding: Binding) -> dict[str, Any]:
    rule = "own" if binding.model_is_table else "inside"
    if binding.renumbered:
        rule = "none" if binding.table_hashes is None else "same"
    return {
        "states": binding.state_source,
        "table": {"rule": rule, "hashes": binding.table_hashes},
        "labels": {
            "declared": binding.declared_labels,
            "tiles": binding.tile_labels,
            "read_environment": binding.env_label_fn,
            "method": binding.label_method,
        },
        "wrappers": {"names": binding.wrappers, "change_actions": binding.action_wrappers},
        "methods": binding.methods,
        "parameters": [
            [p.wrapper, p.path, p.text, p.hash, p.set_by_reset] for p in binding.parameters
        ],
    }


def _decode_binding(source: _Source, version: int) -> Binding:
    tiles = source.datasets.get("environment/tiles")
    if version == 1:
        stored = source.json("environment/binding")
        return Binding(
            **{name: stored[name] for name in _BINDING_1},
            tiles=tiles,
            action_wrappers=stored["wrappers"],
            methods={},
            parameters=(),
        )
    ties = source.json("environment/ties")
    table, labels, wrappers = ties["table"], ties["labels"], ties["wrappers"]
    parameters = tuple(Parameter(*parameter) for parameter in ties["parameters"])
    owners = (None, *range(len(wrappers["names"])))
    _require(all(parameter.wrapper in owners for parameter in parameters), "environment/ties")
    return Binding(
        ties["states"], table["rule"] == "own", table["rule"] in ("none", "same"), table["hashes"],
        wrappers["names"], labels["declared"], labels["tiles"], labels["read_environment"],
        labels["method"], tiles, wrappers["change_actions"], dict(ties["methods"]), parameters,
    )  # fmt: skip


def encode_dynamics(dynamics: Dynamics) -> dict[str, Array]:
    return _present(
        {
            "model/shape": np.array([dynamics.n_states, dynamics.n_actions], np.int64),
            **{f"model/{name}": getattr(dynamics, name) for name in _DYNAMICS_ARRAYS},
        }
    )


def encode_model(model: Model) -> dict[str, Array]:
    keys = None if model.keys is None else np.frombuffer("\n".join(model.keys).encode(), np.uint8)
    return _present(
        {
            **encode_dynamics(model.dynamics),
            "model/terminal": model.terminal,
            "model/keys": keys,
            "model/starts": model.starts,
            "labels/letters": _json(model.labelling.letters),
            "labels/of_state": model.labelling.of_state,
            "labels/of_outcome": model.labelling.of_outcome,
            "labels/reads_reward": np.array(model.reads_reward),
        }
    )


def encode_monitor(monitor: Monitor) -> dict[str, Array]:
    deadline = monitor.deadline
    return ({} if deadline is None else {"monitor/deadline": np.array(deadline.step, np.int64)}) | {
        "monitor/transitions": monitor.transitions,
        "monitor/accepting": monitor.accepting,
        "monitor/initial": np.array(monitor.initial, np.int64),
        "monitor/safe_endings": monitor.safe_endings,
    }


def decode(datasets: dict[str, Array], version: int) -> dict[str, Any]:
    """The fields of a shield. A digest can be forged, so every shape and index is checked."""
    source = _Source(datasets)
    model = replace(_decode_model(source), claims_all_endings=version > 1)
    monitor = _decode_monitor(source, len(model.labelling.letters))
    n_states, n_actions = model.dynamics.n_states, model.dynamics.n_actions
    n_product = monitor.n_states * n_states
    binding = _decode_binding(source, version)
    _require(binding.state_source in get_args(StateSource), "environment/binding")
    _require(binding.state_source.startswith("key") == (model.keys is not None), "model/keys")
    if binding.tiles is not None:
        _require(binding.tiles.ndim == 2 and binding.tiles.size == n_states, "environment/tiles")
    return {
        "format_version": version,
        "model": model,
        "monitor": monitor,
        "binding": binding,
        "winning_region": source.array("winning_region", n_product),
        "safe_actions": source.array("safe_actions", n_product, n_actions),
        "spec": datasets["about/spec"].item().decode(),
        "origin": dict(source.json("about/origin")),
        **_decode_risk(source, model, n_product),
    }


_DYNAMICS_ARRAYS = ("indptr", "targets", "probabilities", "rewards", "terminated")


class _Source:
    def __init__(self, datasets: dict[str, Array]) -> None:
        self.datasets = datasets

    def array(self, name: str, *shape: int, below: int | None = None) -> Array:
        array = self.datasets[name]
        _require(array.shape == shape, name)
        if array.dtype == np.bool_:
            below = 2
        if below is not None:
            # Read as unsigned, a negative index is too large.
            _require(not array.size or array.view(f"u{array.itemsize}").max() < below, name)
        return array

    def optional(self, name: str, *shape: int, below: int | None = None) -> Array | None:
        return self.array(name, *shape, below=below) if name in self.datasets else None

    def json(self, name: str) -> Any:
        return json.loads(self.datasets[name].item())


def _decode_model(source: _Source) -> Model:
    n_states, n_actions = source.array("model/shape", 2).tolist()
    _require(min(n_states, n_actions) > 0, "model/shape")
    indptr = source.array("model/indptr", n_states * n_actions + 1)
    _require(indptr[0] == 0 and (indptr[1:] >= indptr[:-1]).all(), "model/indptr")
    n_outcomes = int(indptr[-1])
    dynamics = Dynamics.restore(
        {
            "n_states": n_states,
            "n_actions": n_actions,
            "indptr": indptr,
            "targets": source.array("model/targets", n_outcomes, below=n_states),
            **{name: source.optional(f"model/{name}", n_outcomes) for name in _DYNAMICS_ARRAYS[2:]},
        }
    )
    letters = tuple(
        Letter(tuple(map(str, state)), tuple(map(str, transition)))
        for state, transition in source.json("labels/letters")
    )
    labelling = Labelling(
        letters,
        source.array("labels/of_state", n_states, below=len(letters)),
        source.optional("labels/of_outcome", n_outcomes, below=len(letters)),
    )
    keys = None
    if "model/keys" in source.datasets:
        keys = tuple(source.datasets["model/keys"].tobytes().decode().split("\n"))
        _require(len(keys) == n_states, "model/keys")
    reads_reward = bool(source.array("labels/reads_reward"))
    _require(dynamics.rewards is not None or not reads_reward, "labels/reads_reward")
    starts = source.array("model/starts", source.datasets["model/starts"].size, below=n_states)
    terminal = source.optional("model/terminal", n_states)
    return Model(dynamics, labelling, starts, terminal, reads_reward, keys)


def _decode_monitor(source: _Source, n_letters: int) -> Monitor:
    about = source.json("about/names")
    names, culprits = (tuple(map(str, about[key])) for key in ("monitor_states", "culprits"))
    size, due = len(names), source.optional("monitor/deadline")
    return Monitor(
        transitions=source.array("monitor/transitions", size, n_letters, below=size),
        accepting=source.array("monitor/accepting", size),
        initial=int(source.array("monitor/initial", below=size)),
        safe_endings=source.array("monitor/safe_endings", size, n_letters),
        names=names,
        blame=source.array("about/blame", size, n_letters, below=len(culprits)),
        culprits=culprits,
        deadline=None if due is None else Deadline(int(due), str(about["deadline"])),
    )


def _decode_risk(source: _Source, model: Model, n_product: int) -> dict[str, Any]:
    if not any(name.startswith("risk/") for name in source.datasets):
        return {}
    risk, steps = float(source.array("risk/limit")), source.optional("risk/horizon")
    horizon = None if steps is None else int(steps)
    bounds = source.array("risk/bounds", (horizon or 0) + 1, n_product)
    _require(0 <= risk < 1 and horizon != 0 and 0 <= bounds.min() <= bounds.max() <= 1, "risk")
    probabilities = model.dynamics.probabilities
    _require(probabilities is not None and (probabilities > 0).all(), "model/probabilities")
    return {"risk": risk, "horizon": horizon, "risk_bounds": bounds}


def _require(holds: Any, name: str) -> None:
    if not holds:
        raise ValueError(f"{name} has a wrong shape or value")


def _json(value: Any) -> Array:
    return np.array(json.dumps(value, sort_keys=True, separators=(",", ":")).encode())


def _present(datasets: dict[str, Array | None]) -> dict[str, Array]:
    return {name: array for name, array in datasets.items() if array is not None}
