"""The labelled model, and how to find what happened in it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from shieldc_runtime.core.dynamics import Dynamics
from shieldc_runtime.core.errors import ModelMismatchError
from shieldc_runtime.core.labelling import Labelling
from shieldc_runtime.core.records import Array, Record
from shieldc_runtime.core.states import StateMap

REWARD_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class Model(Record):
    dynamics: Dynamics
    labelling: Labelling
    starts: Array  # int32[n], sorted
    terminal: Array | None  # bool[S]: where a model that declares no termination ends
    reads_reward: bool  # whether labels depend on rewards
    states: StateMap
    claims_all_endings: bool = True  # so that any other must owe nothing; format 1 does not

    @cached_property
    def ends(self) -> Array | None:
        """bool[E]: the outcomes that end an episode, or None if the model does not say."""
        return outcome_ends(self.dynamics, self.terminal)

    def absorbs(self, states: Any, terminated: Any) -> Any:
        """Whether a step that ended here is one of the model's endings. Others only stop play."""
        return terminated & (
            self.ends is not None if self.terminal is None else self.terminal[states]
        )

    def letters_of(self, outcomes: Any) -> Array:
        labelling = self.labelling
        letters: Array = (
            labelling.of_state[self.dynamics.targets[outcomes]]
            if labelling.of_outcome is None
            else labelling.of_outcome[outcomes]
        )
        return letters

    def match(
        self, choices: Array, targets: Array, rewards: Array | None, terminated: Array | None
    ) -> Array:
        """The outcome that each observed transition is, or -1. What is None is not compared."""
        dynamics = self.dynamics
        if not len(dynamics.targets):
            return np.full(len(choices), -1)
        outcomes = dynamics.indptr.take(choices).astype(np.intp)
        stops = dynamics.indptr[1:].take(choices).astype(np.intp)
        # A binary search in every row at once.
        for bit in reversed(range(self._search_depth)):
            ahead = outcomes + ((1 << bit) - 1) if bit else outcomes
            below = (dynamics.targets.take(ahead, mode="clip") < targets) & (ahead < stops)
            outcomes += below * (1 << bit) if bit else below

        found = (dynamics.targets.take(outcomes, mode="clip") == targets) & (outcomes < stops)
        fits = found & self._agree(outcomes, rewards, terminated)
        # Outcomes that share a target lie side by side.
        pending = (found ^ fits).nonzero()[0]
        while len(pending):
            outcomes[pending] += 1
            pending = pending[outcomes[pending] < stops[pending]]
            pending = pending[dynamics.targets[outcomes[pending]] == targets[pending]]
            fits[pending] = self._agree(
                outcomes[pending],
                None if rewards is None else rewards[pending],
                None if terminated is None else terminated[pending],
            )
            pending = pending[~fits[pending]]
        return np.where(fits, outcomes, -1)

    @cached_property
    def _search_depth(self) -> int:
        return (int(np.diff(self.dynamics.indptr).max()) - 1).bit_length()

    def _agree(self, outcomes: Array, rewards: Array | None, terminated: Array | None) -> Array:
        agree = np.ones(len(outcomes), bool)
        if terminated is not None and self.ends is not None:
            ends = self.ends.take(outcomes, mode="clip")
            agree &= ends == terminated if self.terminal is None else ends <= terminated
        if rewards is not None and self.reads_reward and self.dynamics.rewards is not None:
            agree &= same_reward(rewards, self.dynamics.rewards.take(outcomes, mode="clip"))
        return agree

    def mismatch(
        self, lead: str, choice: int, target: Any, reward: Any, terminated: Any
    ) -> ModelMismatchError:
        """The error for a transition that `match` did not find, with what the model expects."""
        dynamics = self.dynamics
        state, action = divmod(choice, dynamics.n_actions)
        outcomes = range(*dynamics.indptr[choice : choice + 2])
        expected = [
            self._name_outcome(
                dynamics.targets[outcome],
                None if dynamics.rewards is None else dynamics.rewards[outcome],
                None if self.ends is None else self.ends[outcome],
            )
            for outcome in outcomes[:6]
        ]
        if len(outcomes) > 6:
            expected.append(f"{len(outcomes) - 6:,} more")
        return ModelMismatchError(
            f"{lead}: in {self.states.name(state)}, action {action} leads to "
            f"{self._name_outcome(target, reward, terminated)}, but the model has "
            f"{'only ' + '; '.join(expected) if expected else 'no outcome there'}."
        )

    def _name_outcome(self, target: Any, reward: Any, terminated: Any) -> str:
        text = self.states.name(target)
        if self.reads_reward and reward is not None:
            text += f" with reward {float(reward):.9g}"
        if self.ends is not None and terminated is not None:
            text += ", ending" if terminated else ", going on"
        return text


def outcome_ends(dynamics: Dynamics, terminal: Array | None) -> Array | None:
    if terminal is None:
        return dynamics.terminated
    ends: Array = terminal[dynamics.targets]
    ends.flags.writeable = False
    return ends


def same_reward(seen: Any, modelled: Array, tolerance: float = REWARD_TOLERANCE) -> Array:
    modelled = modelled.astype(np.float64, copy=False)
    close: Array = np.abs(seen - modelled) <= tolerance * np.abs(modelled)
    return close
