"""The compiled shield."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from os import PathLike
from typing import Any

import numpy as np

from shieldc_runtime import artifact, hashing, layout
from shieldc_runtime.binding import Binding
from shieldc_runtime.episode import Episode, Lookup, lookup_of
from shieldc_runtime.errors import ArtifactError, ModelMismatchError
from shieldc_runtime.keys import key_text
from shieldc_runtime.model import Model
from shieldc_runtime.monitor import Monitor
from shieldc_runtime.records import Array, Record
from shieldc_runtime.risk import RiskEpisode, prices

Path = str | PathLike[str]


@dataclass(frozen=True, eq=False, repr=False)
class Shield(Record):
    """Which actions are safe in each product state, `monitor state * n_states + state`."""

    model: Model
    monitor: Monitor
    binding: Binding
    winning_region: Array  # bool[Q * S]
    safe_actions: Array  # bool[Q * S, A]
    spec: str
    origin: dict[str, Any]
    risk: float | None = None
    horizon: int | None = None
    risk_bounds: Array | None = None  # float64[horizon + 1, Q * S] by steps left; or one row
    format_version: int = layout.FORMAT_VERSION

    @property
    def n_states(self) -> int:
        return self.model.dynamics.n_states

    @property
    def n_actions(self) -> int:
        return self.model.dynamics.n_actions

    @cached_property
    def hashes(self) -> dict[str, str]:
        """The SHA-256 hash of each part."""
        return hashing.part_hashes(layout.encode(self))

    @property
    def digest(self) -> str:
        """One SHA-256 hash over all that decides behaviour."""
        return hashing.digest_of(self.hashes)

    @cached_property
    def lookup(self) -> Lookup:
        return lookup_of(self)

    @property
    def risk_bound(self) -> Array | None:
        """float[Q * S]: at most this is the least risk of an episode that starts there."""
        return None if self.risk_bounds is None else self.risk_bounds[-1]

    @cached_property
    def prices_in(self) -> Callable[[int, int | None], Array]:
        """The actions' prices, by product state and steps left. Recent ones are remembered."""

        @lru_cache(1 << 16)
        def prices_in(product_state: int, steps_left: int | None) -> Array:
            row: Array = prices(self, np.array([product_state]), steps_left)[0].copy()
            row.flags.writeable = False
            return row

        return prices_in

    def start(self, state: int) -> Episode:
        """Begin an episode in `state`, with no environment. Raises if that start loses."""
        episode = (Episode if self.risk is None else RiskEpisode)(self, state)
        episode.require_winning()
        return episode

    def state_of(self, key: Any) -> int:
        """The state of an explored model that has this key."""
        text = key_text(key)
        if text not in self.model.state_by_key:
            raise ModelMismatchError(
                f"The state with the key {text[:200]} was not explored. If a reset gave it, raise "
                "`explore.resets`; if a step did, the key hides state or the simulator is another."
            )
        return self.model.state_by_key[text]

    def product_at_start(self, states: Array) -> Array:
        """The product states in which episodes from `states` begin."""
        first = self.monitor.transitions[self.monitor.initial]
        product: Array = first[self.model.labelling.of_state[states]] * self.n_states + states
        return product

    @property
    def product_starts(self) -> Array:
        """The product state of each of the model's starts."""
        return self.product_at_start(self.model.starts)

    def can_start(self, product_states: Any) -> Array:
        bound = self.risk_bound
        wins: Array = (
            self.winning_region[product_states]
            if bound is None
            else bound[product_states] <= self.risk
        )
        return wins

    def save(self, path: Path) -> None:
        """Write the artifact. An existing file is replaced whole or not at all."""
        artifact.write(path, layout.encode(self), self.hashes, self.format_version)

    def __repr__(self) -> str:
        return (
            f"<Shield {self.digest[:12]}: {self.n_states} states, {self.n_actions} actions, "
            f"{self.monitor.n_states} monitor states>"
        )


class Shielded:
    """A wrapper that shows its shield's tables."""

    shield: Shield

    @property
    def winning_region(self) -> Array:
        return self.shield.winning_region

    @property
    def safe_actions(self) -> Array:
        return self.shield.safe_actions


def load(path: Path, digest: str | None = None) -> Shield:
    """Read and check an artifact. With `digest`, refuse any shield but that one."""
    datasets, hashes, version = artifact.read(path)
    try:
        shield = Shield(**layout.decode(datasets, version))
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise ArtifactError(f"{path}: the parts do not fit together ({error}).") from error
    vars(shield)["hashes"] = hashes
    if digest is not None and digest != shield.digest:
        raise ArtifactError(
            f"{path}: its digest is {shield.digest}, not the pinned {digest!r}. "
            "Review this shield and pin its digest, or restore the pinned file."
        )
    return shield


def as_shield(shield: Shield | Path) -> Shield:
    return shield if isinstance(shield, Shield) else load(shield)
