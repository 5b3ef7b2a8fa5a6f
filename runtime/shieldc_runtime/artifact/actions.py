"""Encode and decode a model's action space. Discrete actions need no dataset."""

from dataclasses import replace
from math import prod

import numpy as np

from shieldc_runtime.artifact.datasets import Datasets, Reader, as_json, present, require
from shieldc_runtime.core.actions import ActionCells, ActionParts, Team
from shieldc_runtime.core.model import Model
from shieldc_runtime.core.records import Ints

_PARTS, _BOUNDS, _CELLS = "model/parts", "grid/action_bounds", "grid/action_cells"


def encode(model: Model) -> Datasets:
    """Return the datasets of a model's actions."""
    match model.actions:
        case ActionParts() as parts:
            return _encode_parts(parts, model.outsider_actions)
        case ActionCells(low=low, high=high, cells=cells):
            return {_BOUNDS: np.array([low, high]), _CELLS: np.array(cells, np.int64)}
    return {}


def decode(reader: Reader, model: Model) -> Model:
    """Give a model, which was read with discrete actions, those that the artifact has."""
    if _PARTS in reader.datasets:
        return _decode_parts(reader, model)
    if (cells := reader.optional(_CELLS)) is not None:
        low, high = map(np.asarray, reader.datasets[_BOUNDS])
        actions = ActionCells(low, high, int(cells))
        require(cells > 0 and actions.count == model.dynamics.n_actions, _CELLS)
        return replace(model, actions=actions)
    return model


def _encode_parts(parts: ActionParts, outsider_actions: Ints | None) -> Datasets:
    stored: dict[str, object]
    if (team := parts.team) is not None:
        stored = {"agents": team.agents, "sizes": team.sizes, "members": team.members}
    else:
        stored = {
            "sizes": parts.sizes,
            "least": parts.least.tolist(),
            "dtype": parts.least.dtype.name,
        }
    return present({_PARTS: as_json(stored), "about/answers": outsider_actions})


def _decode_parts(reader: Reader, model: Model) -> Model:
    stored, n_outsider_actions = reader.json(_PARTS), 0
    sizes = tuple(map(int, stored["sizes"]))
    if "agents" in stored:
        team = Team(tuple(map(str, stored["agents"])), sizes, tuple(map(int, stored["members"])))
        require(sorted(team.members + team.outsiders) == list(range(len(sizes))), _PARTS)
        parts, n_outsider_actions = (
            ActionParts.of_team(team),
            prod(sizes[at] for at in team.outsiders),
        )
    else:
        parts = ActionParts(sizes, np.array(stored["least"], str(stored["dtype"])))
    require(parts.least.dtype.kind in "iu" and parts.least.size == len(parts.sizes), _PARTS)
    require(min(sizes) > 0 and parts.count == model.dynamics.n_actions, _PARTS)
    outsider_actions = reader.optional(
        "about/answers", model.dynamics.n_outcomes, below=n_outsider_actions
    )
    return replace(model, actions=parts, outsider_actions=outsider_actions)
