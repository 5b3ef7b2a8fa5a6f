"""Follow many episodes side by side, keeping their state and raising their errors."""

import numpy as np

from shieldc_runtime.core.compiled import Compiled
from shieldc_runtime.core.records import Array, Bools, Floats, Ints
from shieldc_runtime.play import step
from shieldc_runtime.play.backstop import CutCount, ViolationCount
from shieldc_runtime.play.faults import LEFT_THE_MODEL, bad_start, in_lane, undeclared_ending


class Batch:
    """One episode for each lane of a vector environment."""

    def __init__(self, shield: Compiled, size: int) -> None:
        self.shield = shield
        self.carry = step.start(shield, np.zeros(size, np.int64))
        self._violations = ViolationCount(shield.risk or 0)
        self._episodes = np.zeros(size, np.int64)  # the number of each lane's, from 1
        self._cuts = None if shield.monitor.deadline is None else CutCount(shield, size)
        # With a deadline: the length of each lane's episode, and whether it is over.
        self._lengths, self._is_over = np.zeros(size, np.int64), np.zeros(size, bool)
        self._last = np.zeros((2, size), np.int64)  # its monitor's state, and its last letter
        self._label_sets = np.fromiter(shield.model.labelling.sets, object)

    def start(self, lanes: Ints, states: Ints) -> None:
        """Begin new episodes in some lanes, or raise if one of them cannot start."""
        fresh = step.start(self.shield, states)
        for at in np.flatnonzero(~fresh.ok):
            raise in_lane(lanes[at], bad_start(self.shield, states[at]))
        if self.shield.guarantee.ends_episodes:
            self._episodes[lanes] = self._violations.begun + 1 + np.arange(len(lanes))
            self._violations.begun += len(lanes)
        if self._cuts is not None:
            self._count_cuts(self._cuts, lanes)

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
        if shield.guarantee.ends_episodes and (violated := after.violated & ~idle).any():
            self._violations.add(self._episodes[violated].tolist())
        if self._cuts is not None:
            self._lengths += ~idle
            self._is_over |= (terminated | after.cut_short) & ~idle
            self._last = np.where(idle, self._last, [after.automaton_state, after.letter])

    def _count_cuts(self, cuts: CutCount, lanes: Ints) -> None:
        lengths, is_over = self._lengths[lanes].tolist(), self._is_over[lanes].tolist()
        self._lengths[lanes], self._is_over[lanes] = 0, False
        for length, over, (state, letter) in zip(
            lengths, is_over, self._last.T[lanes].tolist(), strict=True
        ):
            cuts.add(length, state, letter, is_over=over)

    def info(self) -> dict[str, Array]:
        """Return fresh arrays of what the wrappers report of each episode."""
        carry = self.carry
        added = self.shield.guarantee.info(carry.memory, carry.violated)
        return {
            "labels": self._label_sets.take(carry.letter),
            "automaton_state": carry.automaton_state.copy(),
            **{key: np.array(value) for key, value in added.items()},
        }
