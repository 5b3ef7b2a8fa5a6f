"""The labelled model, and how to find what happened in it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import SupportsFloat, cast

import numpy as np

from shieldc_runtime.core.actions import ActionSpace
from shieldc_runtime.core.errors import ModelMismatchError
from shieldc_runtime.core.model.labelling import Labelling
from shieldc_runtime.core.model.signals import REWARD_TOLERANCE, Signals
from shieldc_runtime.core.records import Bools, Floats, Ints, Record
from shieldc_runtime.core.states import StateMap
from shieldc_runtime.core.successors import Dynamics, SuccessorSets


@dataclass(frozen=True, eq=False, repr=False)
class Model(Record):
    """A model says what each action can lead to, what labels hold, and where episodes start."""

    dynamics: SuccessorSets
    labelling: Labelling
    starts: Ints  # [n], sorted
    terminal: Bools | None  # [S]: where a model that declares no termination ends
    reads_reward: bool  # whether labels depend on rewards
    states: StateMap
    actions: ActionSpace
    claims_all_endings: bool = True  # so that any other must owe nothing; format 1 does not
    signals: Signals | None = None  # if the dynamics have their codes in place of rewards
    outsider_actions: Ints | None = None  # [E], for display: a joint one that gives each outcome
    # [S], only if some endings have no target: those may be seen in any state with no label in use.
    unlabelled_states: Bools | None = None

    @property
    def table(self) -> Dynamics:
        """The dynamics, for code that serves only models with one target for each outcome."""
        assert isinstance(self.dynamics, Dynamics)
        return self.dynamics

    @cached_property
    def blank(self) -> int | None:
        """The state that the dynamics have as the target of an ending that has none."""
        return None if self.unlabelled_states is None else int(self.unlabelled_states.argmax())

    def is_like_blank(self, states: int | Ints) -> Bools:
        """Tell whether an ending that is seen in these states may be one that has no target."""
        assert self.unlabelled_states is not None
        is_plain = (states < len(self.unlabelled_states)) & self.unlabelled_states.take(
            states, mode="clip"
        )
        return cast(Bools, ((states == -1) | ((states >= 0) & is_plain)) & (states != self.blank))

    @property
    def compares_signal(self) -> bool:
        """Whether a step is matched by its reward, or by the code that stands for that."""
        return self.reads_reward or self.signals is not None

    @cached_property
    def compared_signals(self) -> Floats | None:
        """What each outcome's `signal` must be, or None if steps are not matched by it."""
        return self.dynamics.rewards if self.compares_signal else None

    def signal(self, reward: SupportsFloat, info: Mapping[str, object]) -> float:
        """Return what `match` takes as the reward of a step."""
        if self.signals is not None:
            return self.signals.code(reward, info)
        return float(reward) if self.reads_reward else 0.0

    @cached_property
    def ends(self) -> Bools | None:
        """Whether each outcome ends an episode, or None if the model does not say."""
        return outcome_ends(self.dynamics, self.terminal)

    def absorbs(self, states: int | Ints, terminated: bool | Bools) -> Bools:
        """Tell whether steps into `states` terminated with an ending that the model declares."""
        declared = self.ends is not None if self.terminal is None else self.terminal[states]
        return cast(Bools, terminated & declared)

    def letters_of(self, outcomes: int | Ints | slice) -> Ints:
        """Return the letter that the monitor reads where outcomes lead to their first targets."""
        if self.labelling.of_outcome is None:
            return self.labelling.of_state[self.dynamics.first_targets[outcomes]]
        return self.labelling.of_outcome[outcomes]

    @cached_property
    def joined_letters(self) -> Ints | None:
        """`Labelling.joined`, if a step's letter depends on both its outcome and its target."""
        if self.dynamics.has_single_targets or self.labelling.of_outcome is None:
            return None
        return self.labelling.joined

    def letters_at(self, outcomes: Ints, targets: Ints) -> Ints:
        """Return the letter that the monitor reads where these outcomes lead to these states."""
        of_outcome, of_state = self.labelling.of_outcome, self.labelling.of_state
        if of_outcome is None:
            return of_state.take(targets)
        if self.joined_letters is None:
            return of_outcome.take(outcomes)
        return self.joined_letters[of_outcome[outcomes], of_state[targets]]

    def match(
        self, choices: Ints, targets: Ints, rewards: Floats | None, terminated: Bools | None
    ) -> Ints:
        """Return the outcome that each observed step is, or -1. What is None is not compared."""
        result = self.dynamics.find(choices, targets, partial(self._agree, rewards, terminated))
        if self.blank is not None and terminated is not None:
            again = np.flatnonzero((result < 0) & terminated & self.is_like_blank(targets))
            if len(again):
                paid = None if rewards is None else rewards[again]
                blanks = np.full(len(again), self.blank)
                result[again] = self.match(choices[again], blanks, paid, terminated[again])
        return result

    def _agree(
        self, rewards: Floats | None, terminated: Bools | None, outcomes: Ints, steps: Ints | slice
    ) -> Bools:
        agree = np.ones(len(outcomes), bool)
        if terminated is not None and self.ends is not None:
            ends, seen = self.ends.take(outcomes, mode="clip"), terminated[steps]
            agree &= ends == seen if self.terminal is None else ends <= seen
        if rewards is not None and self.compared_signals is not None:
            agree &= same_reward(rewards[steps], self.compared_signals.take(outcomes, mode="clip"))
        return agree

    def mismatch(
        self, lead: str, choice: int, target: int, reward: SupportsFloat | None, terminated: object
    ) -> ModelMismatchError:
        """Return the error for a step that `match` did not find, with what the model expects."""
        dynamics = self.dynamics
        state, action = divmod(choice, dynamics.n_actions)
        outcomes = range(*dynamics.indptr[choice : choice + 2])
        expected = [
            self._name_outcome(
                self._name_targets(outcome),
                None if dynamics.rewards is None else dynamics.rewards[outcome],
                None if self.ends is None else self.ends[outcome],
            )
            for outcome in outcomes[:6]
        ]
        seen = self._name_outcome(self.states.name(target), reward, terminated)
        if len(outcomes) > 6:
            expected.append(f"{len(outcomes) - 6:,} more")
        remedy = ""
        if self.blank is not None and terminated:
            remedy = " An ending into a state that has a label needs its real target in the table."
        return ModelMismatchError(
            f"{lead}: in {self.states.name(state)}, {self.actions.name(action)} leads to "
            f"{seen}, but the model has "
            f"{'only ' + '; '.join(expected) if expected else 'no outcome there'}.{remedy}"
        )

    def _name_targets(self, outcome: int) -> str:
        is_blank = self.dynamics.first_targets[outcome] == self.blank
        if is_blank and self.ends is not None and self.ends[outcome]:
            return "a state with no label"
        return self.dynamics.name_targets(outcome, self.states.name)

    def _name_outcome(self, text: str, reward: SupportsFloat | None, terminated: object) -> str:
        if self.signals is not None and reward is not None:
            text += f" with {self.signals.describe(float(reward))}"
        elif self.reads_reward and reward is not None:
            text += f" with reward {float(reward):.9g}"
        if self.ends is not None and terminated is not None:
            text += ", ending" if terminated else ", going on"
        return text


def outcome_ends(dynamics: SuccessorSets, terminal: Bools | None) -> Bools | None:
    """Tell which outcomes end an episode: those into `terminal`, or else those marked so."""
    if terminal is None:
        return dynamics.terminated
    ends: Bools = terminal[dynamics.first_targets]
    ends.flags.writeable = False
    return ends


def same_reward(
    seen: float | Floats, modelled: Floats, tolerance: float = REWARD_TOLERANCE
) -> Bools:
    """Tell whether rewards equal the model's, within a relative tolerance."""
    modelled = modelled.astype(np.float64, copy=False)
    return np.abs(seen - modelled) <= tolerance * np.abs(modelled)
