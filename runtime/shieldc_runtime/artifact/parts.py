"""Encode and decode what joint actions add to a model."""

from dataclasses import replace
from math import prod

import numpy as np

from shieldc_runtime.artifact.datasets import Datasets, Reader, as_json, present, require
from shieldc_runtime.core.model import Model
from shieldc_runtime.core.parts import ActionParts, Team
from shieldc_runtime.core.records import Ints

_PARTS = "model/parts"


def encode(parts: ActionParts, answers: Ints | None) -> Datasets:
    """Return the datasets of joint actions."""
    stored: dict[str, object]
    if (team := parts.team) is not None:
        stored = {"agents": team.agents, "sizes": team.sizes, "members": team.members}
    else:
        stored = {
            "sizes": parts.sizes,
            "least": parts.least.tolist(),
            "dtype": parts.least.dtype.name,
        }
    return present({_PARTS: as_json(stored), "about/answers": answers})


def decode(reader: Reader, model: Model) -> Model:
    """Add its joint actions to a model."""
    stored, n_answers = reader.json(_PARTS), 0
    sizes = tuple(map(int, stored["sizes"]))
    if "agents" in stored:
        team = Team(tuple(map(str, stored["agents"])), sizes, tuple(map(int, stored["members"])))
        require(sorted(team.members + team.outsiders) == list(range(len(sizes))), _PARTS)
        parts, n_answers = ActionParts.of_team(team), prod(sizes[at] for at in team.outsiders)
    else:
        parts = ActionParts(sizes, np.array(stored["least"], str(stored["dtype"])))
    require(parts.least.dtype.kind in "iu" and parts.least.size == len(parts.sizes), _PARTS)
    require(min(sizes) > 0 and parts.count == model.dynamics.n_actions, _PARTS)
    answers = reader.optional("about/answers", len(model.dynamics.targets), below=n_answers)
    return replace(model, action_parts=parts, answers=answers)
