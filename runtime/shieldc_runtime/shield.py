"""The shield as users meet it: start an episode, save it, load it."""

from functools import cached_property
from os import PathLike
from types import ModuleType
from typing import TYPE_CHECKING

from shieldc_runtime.artifact import codec, container, hashing
from shieldc_runtime.core.compiled import Compiled
from shieldc_runtime.core.errors import ArtifactError
from shieldc_runtime.play.episode import Episode

if TYPE_CHECKING:
    from shieldc_runtime.play.functional import Functional

Path = str | PathLike[str]


class Shield(Compiled):
    """A compiled shield, which says what actions are safe. It is immutable, and can be pickled.

    Get one from `load` or `shieldc.synthesize`. Below, the monitor has Q states, and the model
    has S states and A actions.

    Attributes:
        winning_region: bool[Q * S], by product state, `monitor state * n_states + state`.
        safe_actions: bool[Q * S, A], the actions that are certain to keep the property.
    """

    @cached_property
    def hashes(self) -> dict[str, str]:
        """The SHA-256 hash of each part."""
        return hashing.part_hashes(codec.encode(self))

    @property
    def digest(self) -> str:
        """One SHA-256 hash over all that decides behaviour."""
        return hashing.digest_of(self.hashes)

    def start(self, state: int) -> Episode:
        """Begin an episode with no environment.

        Args:
            state: The number of the model's state that it starts in.

        Raises:
            LosingStateError: The guarantee cannot be kept from there.
            ModelMismatchError: The model has no such state.
        """
        return Episode(self, state)

    def functional(self, xp: ModuleType) -> "Functional":
        """Return the shield as pure functions, for compiled or batched rollouts.

        Args:
            xp: The namespace of the arrays: `numpy`, `jax.numpy` or `torch`.

        Raises:
            ArgumentError: The shield has a risk, and too many prices to tabulate.
        """
        from shieldc_runtime.play.functional import Functional  # Few programs need it.

        return Functional(self, xp)

    def state_of(self, key: object) -> int:
        """Find the number of a state of an explored model.

        Args:
            key: The values of the spec's `state` variables, as a dictionary. Without those, what
                its `key_fn` gives in that state, or else the observation.

        Raises:
            ModelMismatchError: No such state was explored.
            ArgumentError: The model's states have no keys.
        """
        return self.model.states.state_of(key)

    def save(self, path: Path) -> None:
        """Write the artifact. An existing file is replaced whole or not at all.

        Args:
            path: The file to write.

        Raises:
            ArtifactError: It cannot be written.
        """
        container.write(path, codec.encode(self), self.hashes, self.format_version)

    def __repr__(self) -> str:
        return (
            f"<Shield {self.digest[:12]}: {self.n_states} states, {self.n_actions} actions, "
            f"{self.monitor.n_states} monitor states>"
        )


def load(path: Path, digest: str | None = None, *, mapped: bool = False) -> Shield:
    """Read an artifact, and check that it is whole.

    Args:
        path: The file that `shieldc synth` wrote.
        digest: If given, refuse any shield but the one with this digest.
        mapped: Use the file's own pages, which all processes that do so share. Nothing may then
            write into that file, as `cp` onto it does. Replacing it, as `synth` does, is safe.

    Raises:
        ArtifactError: The file is missing, damaged, of a newer format or not the pinned one.
    """
    datasets, hashes, version = container.read(path, mapped)
    try:
        shield = Shield(**vars(codec.decode(datasets, version)))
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
    """Load a shield that is given as a path."""
    return shield if isinstance(shield, Shield) else load(shield)
