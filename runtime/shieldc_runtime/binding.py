"""What a shield remembers of its environment, beyond the model."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from shieldc_runtime.records import Array, Record

StateSource = Literal["observation", "state_fn", "key", "key_fn"]


class Parameter(NamedTuple):
    """An attribute that the model depends on, with the value that it had at synthesis."""

    wrapper: int | None  # its owner, as a position in `Binding.wrappers`; None for the simulator
    path: str  # dotted, where it lies inside another attribute
    text: str
    hash: str
    set_by_reset: bool  # so that before a reset its value means nothing


@dataclass(frozen=True, eq=False, repr=False)
class Binding(Record):
    state_source: StateSource
    model_is_table: bool  # whether the model was read from the environment's own table
    renumbered: bool  # whether states or actions mean something else in that table
    table_hashes: dict[str, str] | None  # of that table, if it is renumbered
    wrappers: list[str]  # those that the guarantee depends on, outermost first
    declared_labels: list[str]  # state labels from the spec's `labels`
    tile_labels: dict[str, str]  # the tiles that each `tiles` label reads
    env_label_fn: bool  # whether labels came from a function that reads the environment
    label_method: str | None  # of the environment, if it alone gave them, by state
    tiles: Array | None  # uint32[rows, columns]: code points
    action_wrappers: list[str]  # those among `wrappers` whose changes of action the model has
    methods: dict[str, str]  # `step` and those that it calls, each with the class that defines it
    parameters: tuple[Parameter, ...]

    def name_of(self, parameter: Parameter) -> str:
        """Name a parameter as `may_vary` and messages do."""
        owner = "" if parameter.wrapper is None else f"{self.wrappers[parameter.wrapper]}."
        return owner + parameter.path
