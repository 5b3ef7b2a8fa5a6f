"""A shield as pure functions over the arrays of NumPy, JAX or torch.

It has the rules of `step`, without a branch or a loop that depends on the data.
"""

from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from shieldc_runtime.core.compiled import Compiled
from shieldc_runtime.core.errors import ArgumentError
from shieldc_runtime.core.model import REWARD_TOLERANCE
from shieldc_runtime.core.records import Array, Floats
from shieldc_runtime.core.successors import Tensor


class Carry(NamedTuple):
    """The state of an episode, or of a batch of them. Where `ok` is false, nothing is allowed."""

    state: Tensor
    automaton_state: Tensor
    ok: Tensor
    over: Tensor  # whether it has terminated, or the shield has cut it short
    violated: Tensor
    allowance: Tensor  # 0 with no risk
    steps_left: Tensor  # -1 with no horizon


class Functional:
    """Pure functions that follow episodes, batched or not, and under `jit`, `vmap` and `scan`.

    They cannot raise, so `carry.ok` turns false, for good, where an `Episode` would raise.
    Get one from `Shield.functional`.
    """

    def __init__(self, shield: Compiled, xp: ModuleType) -> None:
        if not hasattr(xp, "asarray"):
            raise ArgumentError(f"Pass the module numpy, jax.numpy or torch, not {xp!r}.")
        self._shield, self._xp = shield, xp
        self._successors = shield.step_tables.successors
        self._search = self._successors.search()
        self._float = np.dtype(f"f{xp.asarray(np.zeros(1)).dtype.itemsize}")
        tables = shield.step_tables.arrays()
        tables["can_start"] = shield.can_start(np.arange(len(shield.winning_region)))
        if (priced := shield.guarantee.price_tables(shield)) is not None:
            tables["prices"] = _rounded(priced.prices, self._float, np.inf)
            tables["allowances"] = _rounded(np.maximum(priced.allowances, 0), self._float, 0)
        self._tables = {
            name: xp.asarray(np.array(table, np.int32 if table.dtype.kind in "iu" else None))
            for name, table in tables.items()
        }

    def start(self, state: Tensor) -> Carry:
        """Begin episodes. One is not `ok` if its start is unknown or loses.

        Args:
            state: The number of the model's state that each starts in.
        """
        tables, shield = self._tables, self._shield
        state, is_known = self._within(state, shield.n_states)
        after = tables["transitions"][shield.monitor.initial][tables["state_letters"][state]]
        product, no = after * shield.n_states + state, is_known & False
        allowance = tables["allowances"][product] if "prices" in tables else state * 0.0
        ok, steps_left = is_known & tables["can_start"][product], state * 0 + (shield.horizon or -1)
        return Carry(state, after, ok, no, no, allowance, steps_left)

    def mask(self, carry: Carry) -> Tensor:
        """Return which actions are safe now, along a last axis. None is, once an episode is over.

        Args:
            carry: What `start` or `advance` returned.
        """
        is_live = self._xp.asarray(carry.ok & ~carry.over)[..., None]
        if "masks" in self._tables:
            return is_live & self._tables["masks"][self._product(carry)]
        prices = self._tables["prices"][self._layer(carry), self._product(carry)]
        return is_live & (prices <= self._xp.asarray(carry.allowance)[..., None])

    def advance(
        self,
        carry: Carry,
        action: Tensor,
        next_state: Tensor,
        reward: Tensor = None,
        terminated: Tensor = False,
        info: Mapping[str, Tensor] | None = None,
    ) -> Carry:
        """Follow a step of each episode.

        Args:
            carry: What `start` or `advance` returned.
            action: The action that was taken; for continuous ones, the number of its cell.
            next_state: The state that it led to.
            reward: Its reward, which is required if labels read it.
            terminated: Whether it ended the episode.
            info: The entries of its `info` that labels read, if any do.

        Raises:
            ArgumentError: `reward` or `info` is missing, or a shape is not the carry's.
        """
        xp, tables, shield = self._xp, self._tables, self._shield
        for given in (action, next_state, reward, terminated, *(info or {}).values()):
            if (shape := tuple(getattr(given, "shape", ()))) not in ((), tuple(carry.ok.shape)):
                raise ArgumentError(f"The carry's shape is {tuple(carry.ok.shape)}, not {shape}.")
        action, is_action = self._within(action, shield.n_actions)
        state, is_state = self._within(next_state, shield.n_states)
        ended, before, allowance = self._truth(terminated), carry.automaton_state, carry.allowance
        if "masks" in tables:
            is_allowed = tables["masks"][self._product(carry), action]
        else:
            price = tables["prices"][self._layer(carry), self._product(carry), action]
            is_allowed = price <= allowance
            just_under_one = float(1 - np.finfo(self._float).eps)
            left = (allowance - xp.where(is_allowed, price, allowance)) * just_under_one
            allowance = xp.where(price > 0, left, allowance)  # rounded down
        choice = carry.state * shield.n_actions + action
        signal = self._signal(reward, info)
        if "unlabelled_states" in tables:
            is_listed = is_state & self._match(choice, state, signal, ended)[0]
            is_blank = (
                ended
                & ~is_listed
                & ((xp.asarray(next_state) == -1) | (is_state & tables["unlabelled_states"][state]))
            )
            state, is_state = xp.where(is_blank, shield.model.blank, state), is_state | is_blank
        is_found, letter = self._match(choice, state, signal, ended)
        after = tables["transitions"][before, letter]
        accepts = tables["accepting"][after]
        is_unsafe = ended & ~tables["safe_endings"][before, letter]
        is_declared = (
            tables["terminal"][state] if "terminal" in tables else ended & ("ends" in tables)
        )
        is_undeclared = is_unsafe & ~is_declared
        ok = carry.ok & ~carry.over & is_action & is_state & is_allowed & is_found
        if shield.model.claims_all_endings:
            ok = ok & ~(is_undeclared & ~accepts)
        violated = carry.violated | (ok & (accepts | (is_unsafe & is_declared)))
        steps_left = xp.where(carry.steps_left > 0, carry.steps_left - 1, carry.steps_left)
        over = carry.over | ended | (steps_left == 0)
        result = Carry(state, after, ok, over, violated, allowance, steps_left)
        if "prices" in tables:
            return result._replace(over=result.over | (ok & ~self.mask(result).any(-1)))
        return result

    def _product(self, carry: Carry) -> Tensor:
        return carry.automaton_state * self._shield.n_states + carry.state

    def _layer(self, carry: Carry) -> Tensor:
        return self._xp.clip(carry.steps_left - 1, 0, self._shield.horizon or 0)

    def _truth(self, value: Tensor) -> Tensor:
        return self._xp.asarray(False if value is None else value) != 0

    def _within(self, numbers: Tensor, size: int) -> tuple[Tensor, Tensor]:
        """Return indices that are safe to use, and whether they are the numbers given."""
        if isinstance(numbers, np.ndarray | np.generic) and numbers.dtype.kind in "iu":
            numbers = np.clip(numbers.astype(np.int64), -1, size)  # JAX would wrap them round.
        numbers = self._xp.asarray(numbers)
        if "int" not in str(numbers.dtype):
            raise ArgumentError(f"States and actions are integers, not {numbers.dtype}.")
        # Narrow numbers would wrap round, and torch takes an index of uint8 for a mask.
        numbers = self._xp.asarray(numbers, dtype=self._tables["indptr"][:1].sum().dtype)
        is_within = (numbers >= 0) & (numbers < size)
        return numbers * is_within, is_within

    def _signal(self, reward: Tensor, info: Mapping[str, Tensor] | None) -> Tensor:
        xp, model = self._xp, self._shield.model
        if model.reads_reward and reward is None:
            raise ArgumentError("This shield's labels read the reward. Pass reward=.")
        if model.signals is None:
            return xp.asarray(reward) if model.reads_reward else None
        rewards, keys = model.signals
        if not set(keys) <= set(info or ()):
            raise ArgumentError(f"This shield's labels read {list(keys)}. Pass them in info=.")
        code = xp.asarray(0)
        for position, value in reversed(list(enumerate(rewards, 1))):
            is_it = abs(xp.asarray(reward) - value) <= REWARD_TOLERANCE * abs(value)
            code = xp.where(is_it, position << len(keys), code)
        return code + sum(
            self._truth(info[key]) * (1 << bit) for bit, key in enumerate(keys) if info
        )

    def _match(
        self, choice: Tensor, state: Tensor, signal: Tensor, ended: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return whether the model has each step, and its letter."""
        xp, tables = self._xp, self._tables
        outcome, stop = tables["indptr"][choice], tables["indptr"][choice + 1]
        last = len(tables["first_targets"]) - 1
        for bit in reversed(range(self._search.halvings)):
            ahead = outcome + ((1 << bit) - 1)  # a binary search
            is_below = (tables["first_targets"][xp.clip(ahead, 0, last)] < state) & (ahead < stop)
            outcome = xp.where(is_below, ahead + 1, outcome)
        is_found, found = stop < 0, outcome * 0
        for offset in reversed(range(self._search.tries)):
            at = xp.clip(outcome + offset, 0, last)
            fits = (outcome + offset < stop) & self._successors.contain(tables, at, state)
            if "ends" in tables:
                ends = tables["ends"][at]
                fits = fits & ((ended | ~ends) if "terminal" in tables else (ends == ended))
            if signal is not None:
                modelled = tables["signals"][at]
                fits = fits & (abs(signal - modelled) <= REWARD_TOLERANCE * abs(modelled))
            is_found, found = is_found | fits, xp.where(fits, at, found)
        if "outcome_letters" not in tables:
            return is_found, tables["state_letters"][state]
        letter = tables["outcome_letters"][found]
        if "joined_letters" in tables:
            letter = tables["joined_letters"][letter, tables["state_letters"][state]]
        return is_found, letter


def _rounded(values: Floats, kind: np.dtype[np.floating[Any]], towards: float) -> Array:
    """Convert to a narrower type, only ever rounding one way, and to nothing subnormal."""
    narrow = values.astype(kind)
    is_off = narrow < values if towards else narrow > values
    narrow[is_off] = np.nextafter(narrow[is_off], kind.type(towards))
    tiny = np.finfo(kind).tiny
    narrow[(narrow > 0) & (narrow < tiny)] = tiny if towards else 0
    return narrow
