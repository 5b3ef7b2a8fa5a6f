"""Tell whether a wrapper could reach past `step` and `reset`, into the simulator's own data."""

from collections.abc import Sequence

import gymnasium as gym
import numpy as np

from shieldc_runtime.ties.code.reach import Reach
from shieldc_runtime.ties.libraries import own_bases
from shieldc_runtime.ties.values import fields_of, held_by, is_editable

_INTERFACE = frozenset(dir(gym.Env)) | {"action_space", "observation_space", "env"}


class Touch:
    """What one wrapper's code can do to the layers inside it."""

    def __init__(self, wrapper: object, inner_layers: Sequence[object]) -> None:
        self._inner_layers = inner_layers
        self._reach = Reach([wrapper], ["step", "reset"], closed=inner_layers)
        self._held = [fields_of(layer) for layer in inner_layers]
        bases = [base for layer in inner_layers for base in own_bases(type(layer))]
        theirs = {name for names in (*self._held, *map(vars, bases)) for name in names}
        self._theirs = {name for name in theirs - _INTERFACE if not name.startswith("__")}
        methods = {id(each) for base in own_bases(type(wrapper)) for each in vars(base).values()}
        self._named = set[str]()  # on objects other than itself
        self.assigns = self._writes_elsewhere = False  # there; the first, in so many words
        for function, uses in self._reach.uses.items():
            # Only in the wrapper's own methods is the first parameter known to be the wrapper.
            names = uses.foreign
            if id(function) not in methods:
                names = uses.read | uses.stored | {name for _, name in uses.reported}
            self._named |= names
            self.assigns |= bool(uses.stored_globals or uses.assigns_by_name or names & uses.stored)
            self._writes_elsewhere |= bool(self.assigns or uses.escape or names & uses.may_edit)

    def is_possible(self) -> bool:
        """Tell whether the code names, or holds, anything of those layers."""
        if self._writes_elsewhere or self._reach.scope.unread is not None:
            return True
        return not self._theirs.isdisjoint(self._named) or self._shares_a_value()

    def is_plain_to_see(self) -> bool:
        """Tell whether the code assigns or edits there, by itself or through a method of theirs."""
        if self._writes_elsewhere or self._shares_a_value():
            return True
        called = Reach(self._inner_layers[::-1], self._named - _INTERFACE)
        return self.is_possible() and bool(called.union("stored"))

    def _shares_a_value(self) -> bool:
        layers = self._inner_layers
        theirs = held_by((value for fields in self._held for value in fields.values()), layers)
        arrays = (value for value in self._reach.seen.values() if type(value) is np.ndarray)
        shared = theirs.keys() & (self._reach.seen.keys() | held_by(arrays, ()).keys())
        return any(is_editable(theirs[each]) for each in shared - set(map(id, layers)))
