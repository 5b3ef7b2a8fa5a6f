"""Build the learner's observations, for the single and the vector wrappers alike."""

from typing import Any, Literal, get_args

import numpy as np
from gymnasium import spaces

from shieldc_runtime.core.errors import ArgumentError
from shieldc_runtime.core.records import Bools, Ints
from shieldc_runtime.envs.comparisons import check_spaces
from shieldc_runtime.shield import Shield

ObservationMode = Literal["product", "dict", "unchanged"]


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
    ) -> spaces.Space[Any]:
        """Check one environment's spaces, choose the mode, and return the learner's space."""
        if mode not in (None, *get_args(ObservationMode)):
            raise ArgumentError(
                f"observation must be one of {get_args(ObservationMode)}, not {mode!r}."
            )
        self._mode = mode or ("product" if observation_is_state else "dict")
        check_spaces(self.shield, actions, observations if observation_is_state else None)
        if self._mode == "product":
            return spaces.Discrete(len(self.shield.winning_region))
        if self._mode == "dict":
            return spaces.Dict(
                orig=observations,
                automaton=spaces.Discrete(self.shield.monitor.n_states),
                action_mask=spaces.MultiBinary(self.shield.n_actions),
            )
        return observations

    def _observe(
        self, original: object, product: int | Ints, automaton: int | Ints, mask: Bools
    ) -> object:
        """Return the learner's observation, of one environment or of many."""
        if self._mode == "product":
            return product
        if self._mode == "dict":
            return {"action_mask": mask.astype(np.int8), "automaton": automaton, "orig": original}
        return original
