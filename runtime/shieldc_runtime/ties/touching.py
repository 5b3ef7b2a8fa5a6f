"""Tell whether a wrapper could reach past `step` and `reset`, into the simulator's own data."""

from collections.abc import Sequence

import gymnasium as gym
import numpy as np

from shieldc_runtime.ties.libraries import own_bases
from shieldc_runtime.ties.reach import Reach
from shieldc_runtime.ties.values import fields_of

_INTERFACE = frozenset(dir(gym.Env)) | {"action_space", "observation_space", "env"}


def may_touch(wrapper: object, inner_layers: Sequence[object]) -> bool:
    """Tell whether a wrapper's code names, or holds, anything of the layers inside it."""
    reach = Reach([wrapper], ["step", "reset"], closed=inner_layers)
    held = [fields_of(layer) for layer in inner_layers]
    declared = [vars(base) for layer in inner_layers for base in own_bases(type(layer))]
    theirs = {name for names in (*held, *declared) for name in names if not name.startswith("__")}
    theirs -= _INTERFACE
    methods = {id(member) for base in own_bases(type(wrapper)) for member in vars(base).values()}
    for function, uses in reach.uses.items():
        # Only in the wrapper's own methods is the first parameter known to be the wrapper.
        others = (
            uses.foreign if id(function) in methods else uses.read | uses.reported | uses.stored
        )
        writes_elsewhere = uses.stored_globals or uses.assigns_by_name or others & uses.stored
        if writes_elsewhere or uses.escape or not theirs.isdisjoint(others):
            return True
    values = (value for fields in held for value in fields.values())
    editable = (
        v for v in values if _is_editable(v) and not any(v is each for each in inner_layers)
    )
    return reach.scope.unread is not None or any(id(value) in reach.seen for value in editable)


def _is_editable(value: object) -> bool:
    return isinstance(value, list | dict | set | np.ndarray) or bool(own_bases(type(value)))
