"""One episode under a shield. It is `step.advance` for a single row, written for speed."""

from bisect import bisect_left
from collections.abc import Mapping
from typing import Any, SupportsFloat

import numpy as np

from shieldc_runtime.core.actions import as_action
from shieldc_runtime.core.compiled import Compiled
from shieldc_runtime.core.errors import ArgumentError, ResetNeededError
from shieldc_runtime.core.model import REWARD_TOLERANCE
from shieldc_runtime.core.records import Bools
from shieldc_runtime.play import faults


def _lookup(shield: Compiled) -> tuple[Any, ...]:
    """Return what `Episode.follow` reads, in its order, and keep it on the shield.

    Memory views give plain ints, several times faster than arrays give NumPy scalars.
    """
    if "_lookup" not in vars(shield):
        tables, successors = shield.step_tables, shield.step_tables.successors
        arrays = (
            successors.indptr,
            successors.first_targets if successors.has_single_targets else None,
            tables.ends,
            tables.signals,
            tables.outcome_letters,
            tables.state_letters,
            tables.transitions.reshape(-1),
        )
        views = (None if array is None else array.data for array in arrays)
        sizes = successors.n_states, successors.n_actions, tables.n_letters
        vars(shield)["_lookup"] = (*views, *sizes, tables.masks, shield.model.signals, tables)
    found: tuple[Any, ...] = vars(shield)["_lookup"]
    return found


class Episode:
    """Follows the monitor through one episode, and says which actions are safe.

    Args:
        shield: The shield to follow.
        state: The number of the model's state that the episode starts in.
        enforced: If false, the episode may start, and go on, where the guarantee is lost.

    Raises:
        LosingStateError: The guarantee cannot be kept from `state`.
        ModelMismatchError: The model has no such state.

    Attributes:
        state: The model's state.
        automaton_state: The monitor's state.
        product_state: Both in one number, `automaton_state * n_states + state`.
        over: Whether the episode has terminated, or the shield has cut it short.
        violated: Whether the last step violated the property, which only a `risk` allows.
    """

    over = cut_short = violated = False

    def __init__(self, shield: Compiled, state: object, *, enforced: bool = True) -> None:
        self.shield, self._enforced, self._lookup = shield, enforced, _lookup(shield)
        self.state = faults.as_state(state)
        if not 0 <= self.state < shield.n_states:
            raise faults.bad_start(shield, self.state)
        self.letter: int = shield.step_tables.state_letters.item(self.state)
        self.product_state = int(shield.product_at_start(self.state))
        self.automaton_state = self.product_state // shield.n_states
        if enforced and not shield.can_start(self.product_state):
            raise faults.bad_start(shield, self.state)
        self.allowed, self.memory = shield.guarantee.begin(shield, self.product_state)

    @property
    def labels(self) -> frozenset[str]:
        """Every label that holds now."""
        return self.shield.model.labelling.sets[self.letter]

    @property
    def allowance(self) -> float:
        """The risk that the policy may still take, beyond the least that there is."""
        return float(self.shield.guarantee.info(self.memory, False).get("shield_risk_allowance", 0))

    def mask(self) -> Bools:
        """Return a fresh bool array that says which actions are safe now.

        Raises:
            ResetNeededError: The episode is over.
        """
        if self.over:
            raise ResetNeededError
        return self.allowed.copy()

    def advance(
        self,
        action: int,
        next_state: int,
        reward: float | None = None,
        terminated: bool = False,
        info: Mapping[str, object] | None = None,
    ) -> None:
        """Record a step.

        Args:
            action: The action that was taken.
            next_state: The state that it led to.
            reward: Its reward, which is required if labels read it.
            terminated: Whether it ended the episode.
            info: Its `info`, which is required if labels read it.

        Raises:
            UnsafeActionError: The mask did not allow the action. Nothing is recorded.
            ModelMismatchError: The model has no such step. The episode is over.
            ArgumentError: The action is none, or the reward is missing.
            ResetNeededError: The episode was over already.
        """
        if self.over:
            raise ResetNeededError
        action = as_action(action, len(self.allowed))
        if not self.allowed[action]:
            raise faults.unsafe_action(self.shield, self.product_state, action, self.allowed)
        if reward is None and self.shield.model.reads_reward:
            raise ArgumentError("This shield's labels read the reward. Pass reward=.")
        signals = self.shield.model.signals
        if info is None and signals is not None and signals.info:
            raise ArgumentError(f"This shield's labels read {list(signals.info)}. Pass info=.")
        self.over = True
        self.follow(action, next_state, 0.0 if reward is None else reward, terminated, info or {})

    def follow(
        self,
        action: int,
        observed: object,
        reward: SupportsFloat,
        terminated: bool,
        info: Mapping[str, object],
    ) -> None:
        """Record a step as `advance` does, for a caller that has checked the action itself.

        Args:
            action: The action that was taken.
            observed: The state that it led to.
            reward: Its reward.
            terminated: Whether it ended the episode.
            info: Its `info`, which is required if labels read it.

        Raises:
            ModelMismatchError: The model has no such step.
        """
        (
            indptr, targets, ends, rewards, outcome_letters, state_letters, transitions,
            n_states, n_actions, n_letters, masks, signals, tables,
        ) = self._lookup  # fmt: skip
        state = observed if type(observed) is int else faults.as_state(observed)
        ended = True if terminated else False  # noqa: SIM210 (half the time of bool())
        if signals is not None:
            reward = signals.code(reward, info)
        choice = self.state * n_actions + action
        outcome, stop = indptr[choice], indptr[choice + 1]
        if targets is not None:
            outcome = bisect_left(targets, state, outcome, stop)
        while outcome < stop:
            if (
                (
                    tables.successors.leads_to(outcome, state)
                    if targets is None
                    else targets[outcome] == state
                )
                and (
                    ends is None
                    or ends[outcome] is ended
                    or (ended and tables.terminal is not None)
                )
                and (
                    rewards is None
                    or (modelled := rewards[outcome]) == (seen := float(reward))
                    or abs(seen - modelled) <= REWARD_TOLERANCE * abs(modelled)
                )
            ):
                break
            outcome += 1
        else:
            model = self.shield.model
            step = (np.array([value]) for value in (choice, state, reward, ended))
            if model.blank not in (None, state) and model.match(*step)[0] >= 0:
                return self.follow(action, model.blank, reward, ended, info)
            raise model.mismatch(faults.LEFT_THE_MODEL, choice, state, reward, ended)
        if outcome_letters is None:
            letter = state_letters[state]
        elif tables.joined_letters is None:
            letter = outcome_letters[outcome]
        else:
            letter = tables.joined_letters.item(outcome_letters[outcome], state_letters[state])
        self.state, self.letter, before = state, letter, self.automaton_state
        self.automaton_state = after = transitions[before * n_letters + letter]
        self.product_state = product = after * n_states + state
        self.over = ended
        if masks is not None:
            self.allowed = masks[product]
        else:
            guarantee = self.shield.guarantee
            self.allowed, self.memory = guarantee.proceed(self.shield, self.memory, action, product)
            self.violated = tables.accepting.item(after)
            if self._enforced and not ended:
                stuck = 1 not in self.allowed.tobytes()
                self.over = self.cut_short = stuck or bool(guarantee.has_expired(self.memory))
        if ended:
            self.end(before, declared=self.shield.model.absorbs(state, True))
        return None

    def end(self, before: int, *, declared: bool | Bools) -> None:
        """End the episode after the step that was last recorded.

        Args:
            before: The monitor's state before that step.
            declared: Whether the model has this ending.

        Raises:
            ModelMismatchError: The ending is not declared, and leaves the property unmet.
        """
        shield = self.shield
        self.allowed, self.over = np.zeros(len(self.allowed), bool), True
        if not shield.step_tables.safe_endings.item(before, self.letter):
            self.violated = bool(shield.violates(before, self.letter, self.state, True))
            if self._enforced and not declared and shield.leaves_debt(before, self.letter):
                raise faults.undeclared_ending(shield, self.product_state)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lookup"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lookup=_lookup(state["shield"]))
