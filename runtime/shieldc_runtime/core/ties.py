"""What a shield remembers of its environment, so as to recognise it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from shieldc_runtime.core.records import Ints, Record


class TableTie(NamedTuple):
    """How the environment's own transition table is compared.

    It is the model (`own`), or lies `inside` a model from elsewhere. Where the model numbers its
    states or actions in another way, the table must be the `same` as at synthesis, or there was
    `none`.
    """

    rule: Literal["own", "inside", "same", "none"]
    hashes: dict[str, str] | None = None  # for `same`

    @property
    def shares_numbers(self) -> bool:
        """Whether a state's number means the same in the table as in the model."""
        return self.rule in ("own", "inside")


class LabelTie(NamedTuple):
    """Records where a shield's labels came from."""

    declared: list[str]  # the state labels in the spec's `labels`
    tiles: dict[str, str]  # the characters of the map that each `tiles` label reads
    read_environment: bool  # whether a label function is given the environment
    method: str | None  # of the environment, if it alone labels the states, by their numbers


class WrapperTie(NamedTuple):
    """The wrappers that belong to the model, by the names of their classes."""

    names: list[str]  # outermost first
    change_actions: list[str]


class Parameter(NamedTuple):
    """An attribute that the model depends on, with the value that it had at synthesis."""

    wrapper: int | None  # its owner, as a position in `WrapperTie.names`; None for the simulator
    path: str  # dotted, where it lies inside another attribute
    text: str
    hash: str
    set_by_reset: bool  # so that before a reset its value means nothing


@dataclass(frozen=True, eq=False, repr=False)
class Ties(Record):
    """The facts about an environment that are compared when attaching, and at each reset."""

    table: TableTie
    labels: LabelTie
    tiles: Ints | None  # uint32[rows, columns]: the map, as code points
    wrappers: WrapperTie
    methods: dict[str, str]  # `step` and those that it calls, each with the class that defines it
    parameters: tuple[Parameter, ...]

    def name_of(self, parameter: Parameter) -> str:
        """Name a parameter as `may_vary` and messages do."""
        owner = "" if parameter.wrapper is None else f"{self.wrappers.names[parameter.wrapper]}."
        return owner + parameter.path
