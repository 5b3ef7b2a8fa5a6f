"""Follow many episodes side by side, keeping their state and raising their errors."""

import numpy as np

from shieldc_runtime.core.compiled import Compiled
from shieldc_runtime.core.records import Array, Bools, Floats, Ints
from shieldc_runtime.play import step
from shieldc_runtime.play.faults import LEFT_THE_MODEL, bad_start, in_lane, undeclared_ending


class Batch:
    """One episode for each lane of a vector environment."""

    def __init__(self, shield: Compiled, size: int) -> None:
        self.shield = shield
        self.carry = step.start(shield, np.zeros(size, np.int64))
        self._label_sets = np.fromiter(shield.model.labelling.sets, object)

    def start(self, lanes: Ints, states: Ints) -> None:
        """Begin new episodes in some lanes, or raise if one of them cannot start."""
        fresh = step.start(self.shield, states)
        for at in np.flatnonzero(~fresh.ok):
            raise in_lane(lanes[at], bad_start(self.shield, states[at]))

        def merged(old: Array, new: Array) -> Array:
            result = old.copy()
            result[lanes] = new
            return result

        memory = tuple(map(merged, self.carry.memory, fresh.memory))
        self.carry = step.Carry._make([*map(merged, self.carry[:-1], fresh[:-1]), memory])

    def advance(
        self, actions: Ints, states: Ints, rewards: Floats, terminated: Bools, idle: Bools
    ) -> None:
        """Follow a step in every lane. Those that are `idle` took none, and must start next."""
        shield, before = self.shield, self.carry
        self.carry = after = step.advance(shield, before, actions, states, rewards, terminated)
        for lane in np.flatnonzero(~(after.ok | idle)).tolist():
            choice = before.state * shield.n_actions + actions
            seen = choice[lane], states[lane], rewards[lane], terminated[lane]
            if shield.model.match(*(np.array([value]) for value in seen))[0] < 0:
                raise in_lane(lane, shield.model.mismatch(LEFT_THE_MODEL, *seen))
            raise in_lane(lane, undeclared_ending(shield, after.product_state[lane]))

    def info(self) -> dict[str, Array]:
        """Return fresh arrays of what the wrappers report of each episode."""
        carry = self.carry
        added = self.shield.guarantee.info(carry.memory, carry.violated)
        return {
            "labels": self._label_sets.take(carry.letter),
            "automaton_state": carry.automaton_state.copy(),
            **{key: np.array(value) for key, value in added.items()},
        }
