"""Build the learner's observations, for the single and the vector wrappers alike."""

from collections.abc import Mapping
from typing import Any, Literal, get_args

import numpy as np
from gymnasium import spaces

from shieldc_runtime.core.actions import Team
from shieldc_runtime.core.errors import ArgumentError
from shieldc_runtime.core.guarantees import Memory
from shieldc_runtime.core.records import Bools, Ints
from shieldc_runtime.envs.spaces import check_spaces
from shieldc_runtime.shield import Shield

ObservationMode = Literal["product", "dict", "merged", "unchanged"]


class Shielded:
    """The base of every wrapper that has a shield."""

    shield: Shield
    _mode: ObservationMode

    @property
    def winning_region(self) -> Bools:
        """The shield's `winning_region`."""
        return self.shield.winning_region

    @property
    def safe_actions(self) -> Bools:
        """The shield's `safe_actions`."""
        return self.shield.safe_actions

    def _fit(
        self,
        actions: spaces.Space[Any],
        observations: spaces.Space[Any],
        mode: ObservationMode | None,
        observation_is_state: bool,
        team: Team | None = None,
    ) -> spaces.Space[Any]:
        """Check one environment's spaces, choose the mode, and return the learner's space."""
        if mode not in (None, *get_args(ObservationMode)):
            raise ArgumentError(
                f"observation must be one of {get_args(ObservationMode)}, not {mode!r}."
            )
        self._is_dict = isinstance(observations, spaces.Dict)
        self._mode = mode or (
            "product" if observation_is_state else "merged" if self._is_dict else "dict"
        )
        model = self.shield.model
        check_spaces(model, actions, observations if observation_is_state else None, team)
        self._actions = model.actions.as_single_agent
        if self._mode == "product":
            return spaces.Discrete(len(self.shield.winning_region))
        if self._mode == "unchanged":
            return observations
        added: dict[str, spaces.Space[Any]] = {
            "automaton": spaces.Discrete(self.shield.monitor.n_states),
            "action_mask": spaces.MultiBinary(self._actions.learner_mask_size),
        }
        if self._mode == "dict":
            return spaces.Dict({"orig": observations, **added})
        if self.shield.risk is not None:
            added["risk_allowance"] = spaces.Box(0, 1, (1,))
            added["steps_left"] = spaces.Box(-1, self.shield.horizon or 0, (1,))
        own = (
            _renamed(observations.spaces)
            if isinstance(observations, spaces.Dict)
            else {"orig": observations}
        )
        for key in sorted(own.keys() & added.keys()):
            raise ArgumentError(
                f'The observation has a key {key!r} already. Pass observation="dict".'
            )
        return spaces.Dict(own | added)

    def _observe(
        self, original: Any, product: int | Ints, automaton: int | Ints, mask: Bools, memory: Memory
    ) -> object:
        """Return the learner's observation, of one environment or of many."""
        if self._mode == "product":
            return product
        if self._mode == "unchanged":
            return original
        seen: dict[str, object] = {
            "action_mask": self._actions.learner_mask(mask).view(np.int8),
            "automaton": automaton,
        }
        if self._mode == "dict":
            return seen | {"orig": original}
        for key, value in zip(("risk_allowance", "steps_left"), memory, strict=False):
            seen[key] = np.array(value, np.float32)[..., None]
        return seen | (_renamed(original) if self._is_dict else {"orig": original})


def _renamed(own: Mapping[str, Any]) -> dict[str, Any]:
    return {"env_action_mask" if key == "action_mask" else key: own[key] for key in own}
