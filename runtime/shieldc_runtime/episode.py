"""One episode under a shield, with no environment."""

from __future__ import annotations

from bisect import bisect_left
from operator import index
from typing import TYPE_CHECKING, Any

import numpy as np

from shieldc_runtime.errors import (
    ArgumentError,
    LosingStateError,
    ModelMismatchError,
    ResetNeededError,
    UnsafeActionError,
)
from shieldc_runtime.model import REWARD_TOLERANCE
from shieldc_runtime.records import Array

if TYPE_CHECKING:
    from shieldc_runtime.shield import Shield

LEFT_THE_MODEL = "The environment left the shield's model"
_BOOLS = (bool, np.bool_)

# What `Episode.follow` reads, in its order. Memory views give plain ints, several times
# faster than arrays give NumPy scalars, and a plain tuple is the fastest to unpack.
Lookup = tuple[Any, ...]


def lookup_of(shield: Shield) -> Lookup:
    model, labelling = shield.model, shield.model.labelling
    arrays = (
        model.dynamics.indptr,
        model.dynamics.targets,
        model.ends,
        model.dynamics.rewards if model.reads_reward else None,
        labelling.of_outcome,
        labelling.of_state,
        shield.monitor.transitions.reshape(-1),
    )
    views = (None if array is None else array.data for array in arrays)
    return (*views, shield.n_states, shield.n_actions, len(labelling.letters), shield.safe_actions)


def as_action(action: Any, n_actions: int) -> int:
    try:
        number = index(action)
    except TypeError:
        number = -1
    if 0 <= number < n_actions and not isinstance(action, _BOOLS):
        return number
    raise ArgumentError(f"{action!r} is not an action. Actions are integers, 0 to {n_actions - 1}.")


def as_state(observed: Any) -> int:
    try:
        return index(observed)
    except TypeError:
        raise ModelMismatchError(f"{observed!r} is not a state. States are integers.") from None


def unsafe_action(shield: Shield, product: int, action: int, mask: Array) -> UnsafeActionError:
    return UnsafeActionError(
        f"Action {action} is not safe in {name_product_state(shield, product)}. "
        f"Safe actions: {np.flatnonzero(mask).tolist()}."
    )


def losing_start(shield: Shield, product: int) -> LosingStateError:
    state = product % shield.n_states
    if not shield.model.dynamics.enabled_in(state):
        return LosingStateError(
            f"The episode starts in {shield.model.name_state(state)}, where the model has no "
            "action. If that is because it was not explored, raise `explore.resets`."
        )
    return LosingStateError(
        f"The episode starts in {name_product_state(shield, product)}, from where no policy "
        "keeps the guarantee. `shieldc explain` says why."
    )


def unknown_start(shield: Shield, state: int) -> ModelMismatchError:
    return ModelMismatchError(
        f"The episode starts in state {state}, but the model's are 0 to {shield.n_states - 1}."
    )


def leaves_debt(shield: Shield, before: Any, letters: Any) -> Any:
    """Tell whether an undeclared ending on these letters would leave the property unmet."""
    monitor = shield.monitor
    settled = (
        monitor.safe_endings[before, letters]
        | monitor.accepting[monitor.transitions[before, letters]]
    )
    return ~settled & shield.model.claims_all_endings


def undeclared_ending(shield: Shield, product: int) -> ModelMismatchError:
    return ModelMismatchError(
        f"The episode ended in {name_product_state(shield, product)}, where the model goes on and "
        "the property is not yet met. Declare such endings with `terminal` in the spec, or add "
        "`on_termination: stop` if an ending may leave the property unmet."
    )


def name_product_state(shield: Shield, product: int) -> str:
    monitor_state, state = divmod(product, shield.n_states)
    return f"{shield.model.name_state(state)}, monitor {shield.monitor.names[monitor_state]!r}"


class Episode:
    """Follows the monitor through one episode, and says which actions are safe."""

    state: int
    automaton_state: int
    product_state: int
    letter: int  # the last one that the monitor consumed
    allowed: Array  # bool[A], not to be written to
    over: bool
    enforced = True  # or only watched
    cut_short = False  # whether the shield itself has ended it

    def __init__(self, shield: Shield, state: int) -> None:
        self.shield = shield
        self._lookup = shield.lookup
        self.state = as_state(state)
        if not 0 <= self.state < shield.n_states:
            raise unknown_start(shield, self.state)
        self.letter = shield.model.labelling.of_state.item(self.state)
        self.automaton_state = shield.monitor.transitions.item(shield.monitor.initial, self.letter)
        self.product_state = self.automaton_state * shield.n_states + self.state
        self.allowed = shield.safe_actions[self.product_state]
        self.over = False

    @property
    def labels(self) -> frozenset[str]:
        """Every label that holds now."""
        return self.shield.model.labelling.sets[self.letter]

    def require_winning(self) -> None:
        if not self.shield.can_start(self.product_state):
            raise losing_start(self.shield, self.product_state)

    def mask(self) -> Array:
        """A fresh bool array: which actions are safe now."""
        if self.over:
            raise ResetNeededError
        return self.allowed.copy()

    def advance(
        self, action: int, next_state: int, reward: float | None = None, terminated: bool = False
    ) -> None:
        """Record a step. `reward` is required if labels read it.

        An unsafe action raises and changes nothing. A step that the model does not have raises
        and ends the episode.
        """
        if self.over:
            raise ResetNeededError
        action = as_action(action, len(self.allowed))
        if not self.allowed[action]:
            raise unsafe_action(self.shield, self.product_state, action, self.allowed)
        if reward is None and self.shield.model.reads_reward:
            raise ArgumentError("This shield's labels read the reward. Pass reward=.")
        self.over = True
        self.follow(action, next_state, reward, terminated)

    def follow(self, action: int, observed: Any, reward: Any, terminated: Any) -> None:
        """`advance` for a caller that has checked the action itself."""
        (
            indptr, targets, ends, rewards, outcome_letters, state_letters, transitions,
            n_states, n_actions, n_letters, safe_actions,
        ) = self._lookup  # fmt: skip
        state = observed if type(observed) is int else as_state(observed)
        ended = True if terminated else False  # noqa: SIM210 (half the time of bool())
        choice = self.state * n_actions + action
        stop = indptr[choice + 1]
        outcome = bisect_left(targets, state, indptr[choice], stop)
        while outcome < stop and targets[outcome] == state:
            if (
                ends is None
                or ends[outcome] is ended
                or (ended and self.shield.model.terminal is not None)
            ) and (
                rewards is None
                or (modelled := rewards[outcome]) == (seen := float(reward))
                or abs(seen - modelled) <= REWARD_TOLERANCE * abs(modelled)
            ):
                break
            outcome += 1
        else:
            raise self.shield.model.mismatch(LEFT_THE_MODEL, choice, state, reward, ended)
        self.state = state
        self.letter = letter = (
            state_letters[state] if outcome_letters is None else outcome_letters[outcome]
        )
        before = self.automaton_state
        self.automaton_state = q = transitions[before * n_letters + letter]
        self.product_state = product = q * n_states + state
        if not ended:
            self.allowed, self.over = safe_actions[product], False
        elif self.shield.model.absorbs(state, True):
            self.allowed, self.over = np.zeros(n_actions, bool), True
        else:
            self.end_undeclared(before)

    def end_undeclared(self, previous_automaton_state: int) -> None:
        """End after the last step, where the model does not. Raise if something is still owed."""
        self.allowed, self.over = np.zeros(len(self.allowed), bool), True
        if self.enforced and leaves_debt(self.shield, previous_automaton_state, self.letter):
            raise undeclared_ending(self.shield, self.product_state)

    def violates(self, previous_automaton_state: int, terminated: Any) -> bool:
        """Whether the last step found the property violated, or was an unsafe ending."""
        monitor = self.shield.monitor
        model = self.shield.model
        if terminated and (model.claims_all_endings or model.absorbs(self.state, True)):
            return not monitor.safe_endings[previous_automaton_state, self.letter]
        return bool(monitor.accepting[self.automaton_state])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lookup"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lookup=state["shield"].lookup)
