"""What labels read of a step's reward and `info`, as one number."""

from collections.abc import Mapping
from typing import Any, NamedTuple, SupportsFloat

import numpy as np

from shieldc_runtime.core.errors import ModelError
from shieldc_runtime.core.records import Bools, Floats

REWARD_TOLERANCE = 1e-6


class Signals(NamedTuple):
    """An explored model keeps a code for each outcome, in place of its reward.

    Bit `i` of the code is set if the entry `info[i]` is not zero or false. Above those bits is
    the position of the reward in `rewards`, from 1; or 0 for any other reward.
    """

    rewards: tuple[float, ...]
    info: tuple[str, ...]

    def code(self, reward: SupportsFloat, info: Mapping[str, object]) -> float:
        """Return the code of one step."""
        try:
            code = sum([1 << bit for bit, key in enumerate(self.info) if info.get(key)])
            each = getattr(info, "rewards", (reward,))  # In a game, every member has its own.
            positions = {self._position(own) for own in each} - {0} if self.rewards else set()
        except ValueError:
            raise ModelError(
                "labels read a reward or an entry of `info` that is not one number."
            ) from None
        if len(positions) > 1:
            raise ModelError("two members get different labelled rewards at once. Label `info`.")
        return float(code + (sum(positions) << len(self.info)))

    def _position(self, reward: Any) -> int:
        for position, value in enumerate(self.rewards, 1):
            if abs(reward - value) <= REWARD_TOLERANCE * abs(value):
                return position
        return 0

    def codes(self, rewards: Floats, infos: Mapping[str, Any]) -> Floats:
        """Return the codes of many steps, given an array under each key of `infos`."""
        codes = np.zeros(len(rewards))
        for position, value in reversed(list(enumerate(self.rewards, 1))):
            is_near = np.abs(rewards - value) <= REWARD_TOLERANCE * abs(value)
            codes[is_near] = position << len(self.info)
        for bit, key in enumerate(self.info):
            is_set = np.asarray(infos.get(key, 0)).astype(bool) & infos.get(f"_{key}", True)
            codes += is_set << bit
        return codes

    def has_reward(self, codes: Floats, value: float) -> Bools:
        """Tell which codes stand for one of the labelled rewards."""
        found: Bools = codes.astype(np.int32) >> len(self.info) == self._position(value)
        return found

    def has_info(self, codes: Floats, key: str) -> Bools:
        """Tell in which codes an entry of `info` is set."""
        bits = codes.astype(np.int32)
        bits &= 1 << self.info.index(key)
        return bits.astype(bool)

    def describe(self, code: float) -> str:
        """Show a code to a person."""
        position = int(code) >> len(self.info)
        parts = [
            f"{key} {'set' if int(code) >> bit & 1 else 'not set'}"
            for bit, key in enumerate(self.info)
        ]
        reward = f"reward {self.rewards[position - 1]:g}" if position else "an unlabelled reward"
        return " and ".join([reward] * bool(self.rewards) + parts)
