"""Turn a shield into datasets and back. This is what all formats share."""

import numpy as np

from shieldc_runtime.artifact import format1, format2, format3
from shieldc_runtime.artifact.datasets import (
    OPTIONAL_COLUMNS,
    Datasets,
    Reader,
    as_json,
    encode_dynamics,
    present,
    require,
)
from shieldc_runtime.core.actions import DiscreteActions
from shieldc_runtime.core.compiled import Compiled
from shieldc_runtime.core.guarantees import Guarantee, RiskBounded
from shieldc_runtime.core.model import Labelling, Letter, Model, Monitor
from shieldc_runtime.core.states import StateMap
from shieldc_runtime.core.successors import Dynamics
from shieldc_runtime.core.ties import Ties

_FORMATS = {1: format1, 2: format2, 3: format3}


def encode(shield: Compiled) -> Datasets:
    """Return every dataset of a shield, in the shield's own format."""
    guarantee, posed = shield.guarantee, (shield.model, shield.monitor, shield.ties)
    return encode_problem(*posed, guarantee.terms, shield.format_version) | present(
        {
            "winning_region": shield.winning_region,
            "safe_actions": shield.safe_actions,
            "risk/bounds": guarantee.bounds if isinstance(guarantee, RiskBounded) else None,
            "about/blame": shield.monitor.blame,
            "about/spec": np.array(shield.spec.encode()),
            "about/origin": as_json(shield.origin),
        }
    )


def encode_problem(
    model: Model, monitor: Monitor, ties: Ties, terms: tuple[float | None, int | None], version: int
) -> Datasets:
    """Return the datasets of all that a shield is solved from. `terms` are risk and horizon."""
    keys, (risk, horizon) = model.states.identities, terms
    key_bytes = None if keys is None else np.frombuffer("\n".join(keys).encode(), np.uint8)
    names: dict[str, object] = {"monitor_states": monitor.names, "culprits": monitor.culprits}
    return present(
        {
            **encode_dynamics(model.dynamics),
            **_FORMATS[version].encode(model, monitor, ties, names),
            "model/terminal": model.terminal,
            "model/keys": key_bytes,
            "model/starts": model.starts,
            "labels/letters": as_json(model.labelling.letters),
            "labels/of_state": model.labelling.of_state,
            "labels/of_outcome": model.labelling.of_outcome,
            "labels/reads_reward": np.array(model.reads_reward),
            "monitor/transitions": monitor.transitions,
            "monitor/accepting": monitor.accepting,
            "monitor/initial": np.array(monitor.initial, np.int64),
            "monitor/safe_endings": monitor.safe_endings,
            "risk/limit": None if risk is None else np.array(risk, np.float64),
            "risk/horizon": None if horizon is None else np.array(horizon, np.int64),
            "environment/tiles": ties.tiles,
        }
    )


def decode(datasets: Datasets, version: int) -> Compiled:
    """Rebuild a shield. Raise `ValueError` or `LookupError` if its parts do not fit together."""
    reader = Reader(datasets)
    model = _decode_model(reader)
    monitor = _decode_monitor(reader, len(model.labelling.letters))
    model, monitor, ties = _FORMATS[version].decode(reader, model, monitor)
    n_product = monitor.n_states * model.dynamics.n_states
    return Compiled(
        model,
        monitor,
        reader.array("winning_region", n_product),
        reader.array("safe_actions", n_product, model.dynamics.n_actions),
        _decode_guarantee(reader, model, n_product),
        ties,
        datasets["about/spec"].item().decode(),
        dict(reader.json("about/origin")),
        version,
    )


def _decode_model(reader: Reader) -> Model:
    n_states, n_actions = reader.array("model/shape", 2).tolist()
    require(min(n_states, n_actions) > 0, "model/shape")
    indptr = reader.array("model/indptr", n_states * n_actions + 1)
    require(indptr[0] == 0 and (indptr[1:] >= indptr[:-1]).all(), "model/indptr")
    n_outcomes = int(indptr[-1])
    dynamics = Dynamics.restore(
        {
            "n_states": n_states,
            "n_actions": n_actions,
            "indptr": indptr,
            "targets": reader.array("model/targets", n_outcomes, below=n_states),
            **{name: reader.optional(f"model/{name}", n_outcomes) for name in OPTIONAL_COLUMNS},
        }
    )
    letters = tuple(
        Letter(tuple(map(str, state)), tuple(map(str, transition)))
        for state, transition in reader.json("labels/letters")
    )
    labelling = Labelling(
        letters,
        reader.array("labels/of_state", n_states, below=len(letters)),
        reader.optional("labels/of_outcome", n_outcomes, below=len(letters)),
    )
    reads_reward = bool(reader.array("labels/reads_reward"))
    require(dynamics.rewards is not None or not reads_reward, "labels/reads_reward")
    starts = reader.array("model/starts", reader.datasets["model/starts"].size, below=n_states)
    terminal = reader.optional("model/terminal", n_states)
    actions = DiscreteActions(n_actions)
    return Model(dynamics, labelling, starts, terminal, reads_reward, StateMap(), actions)


def _decode_monitor(reader: Reader, n_letters: int) -> Monitor:
    about = reader.json("about/names")
    names, culprits = (tuple(map(str, about[key])) for key in ("monitor_states", "culprits"))
    size = len(names)
    return Monitor(
        transitions=reader.array("monitor/transitions", size, n_letters, below=size),
        accepting=reader.array("monitor/accepting", size),
        initial=int(reader.array("monitor/initial", below=size)),
        safe_endings=reader.array("monitor/safe_endings", size, n_letters),
        names=names,
        blame=reader.array("about/blame", size, n_letters, below=len(culprits)),
        culprits=culprits,
    )


def _decode_guarantee(reader: Reader, model: Model, n_product: int) -> Guarantee:
    if not any(name.startswith("risk/") for name in reader.datasets):
        return Guarantee()
    risk, steps = float(reader.array("risk/limit")), reader.optional("risk/horizon")
    horizon = None if steps is None else int(steps)
    bounds = reader.array("risk/bounds", (horizon or 0) + 1, n_product)
    require(0 <= risk < 1 and horizon != 0 and 0 <= bounds.min() <= bounds.max() <= 1, "risk")
    probabilities = model.dynamics.probabilities
    require(probabilities is not None and (probabilities > 0).all(), "model/probabilities")
    return RiskBounded(risk, horizon, bounds)
