"""What a shield remembers of its environment, beyond the model."""

from dataclasses import dataclass
from typing import Literal

from shieldc_runtime.records import Array, Record

StateSource = Literal["observation", "state_fn", "key", "key_fn"]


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
