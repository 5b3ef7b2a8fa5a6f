"""What a shield remembers of its environment, so as to recognise it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from shieldc_runtime.core.records import Ints, Record

# By the hash of a function's instructions: what synthesis found in its source.
KnownCode = Mapping[str, Mapping[str, Any]]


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


class Scope(NamedTuple):
    """Says where in an environment a walk goes, and what counts as a difference there.

    A path is an owner and dotted steps, as in `env:config.slip` or `global:GRAVITY`. A bare name is
    that of the last attribute on a path, as in `slip`, with any keys after it, as in `stats.wins`.
    """

    names: frozenset[str] = frozenset()  # of the attributes that the code reads, on any object
    added_to: frozenset[str] = frozenset()  # among those: only ever added to
    inherited: frozenset[str] = frozenset()  # among those: read through `super()`
    # Attributes and globals that are only indexed. Entries that a `defaultdict` adds do not count.
    indexed: frozenset[str] = frozenset()
    # If code computes the names of the environment's attributes: the only ones that it cannot read.
    unread: frozenset[str] | None = None
    has_all_members: bool = False  # whether code computes the names of other objects' methods
    # Whose code counts: all of it; none; or all but the methods that a table speaks for.
    code: Literal["all", "none", "beside the table"] = "all"
    label_methods: frozenset[str] = frozenset()  # No table speaks for these.
    # Which NumPy types count: none for a table; those that wrap or round, if explored; or all.
    types: Literal["none", "narrow", "all"] = "none"
    may_vary: frozenset[str] = frozenset()  # as the spec has it
    free_paths: frozenset[str] = frozenset()  # compared in another way, as a table is
    free_names: frozenset[str] = frozenset()  # bare; shown to be assigned before they are read
    ignored: frozenset[str] = frozenset()  # as the spec's `explore.ignore` has it
    logs: frozenset[str] = frozenset()  # bare; collections whose content was shown not to matter
    state_names: frozenset[str] = frozenset()  # bare; these change in play
    state_paths: frozenset[str] = frozenset()  # So do these.
    known_code: KnownCode | None = None  # for a process that lacks the source


class Binding(NamedTuple):
    """What one place must hold."""

    text: str  # for people
    hash: str
    is_deferred: bool  # whether a reset sets it, so that before one its value means nothing
    is_data: bool  # or else code, which reports leave out
    is_lazy: bool = False  # whether it is empty until a step first needs it


class Bound(NamedTuple):
    """The range in which synthesis assumed one number to lie."""

    path: str
    position: int  # among the tokens of the value there
    low: float
    high: float
    is_whole: bool


@dataclass(frozen=True, eq=False, repr=False)
class StartTie(Record):
    """The values with which an episode may start, in the places that change in play."""

    # Whether a signature is of a state with its values, of the values together, or of each alone.
    rule: Literal["by state", "together", "each"]
    paths: frozenset[str]  # Under "each" these are checked, and otherwise all but these.
    patterns: tuple[tuple[Bound, ...], ...]  # each way in which some numbers were left unknown
    signatures: Ints  # uint64, sorted: of each start as a whole, and of each place in one
    # These may stand for the state. So they count only in the start that every sampled reset
    # gave or, if there were several, in any of the model's.
    pinned: frozenset[str] = frozenset()
    only_start: int | None = None
    # The state has decided these. So they count only in the states that sampled resets gave.
    decided: frozenset[str] = frozenset()
    numbered: frozenset[str] = frozenset()  # These may also be the state's own number.


class FunctionTie(NamedTuple):
    """A label function that is no method of the environment. It is compared if it is imported."""

    module: str  # empty for the simulator's own
    name: str
    hash: str


@dataclass(frozen=True, eq=False, repr=False)
class Dependencies(Record):
    """The code and the data that a model was derived from."""

    scope: Scope
    bindings: dict[str, Binding]  # by path
    starts: StartTie | None
    state_roots: frozenset[str]  # the paths of the attributes that have a part of the state in them
    label_functions: tuple[FunctionTie, ...]
    draws_globally: bool  # whether a step may draw from `random` or `np.random`


class Parameter(NamedTuple):
    """An attribute that a model of format 2 depends on, with its value at synthesis."""

    wrapper: int | None  # its owner, as a position in `WrapperTie.names`; None for the simulator
    path: str  # dotted, where it lies inside another attribute
    text: str
    hash: str
    set_by_reset: bool  # so that before a reset its value means nothing


class Parameters(NamedTuple):
    """All that formats 1 and 2 know of what a model was derived from."""

    methods: dict[str, str]  # `step` and those that it calls, each with the class that defines it
    values: tuple[Parameter, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Ties(Record):
    """The facts about an environment that are compared when attaching, and at each reset."""

    table: TableTie
    labels: LabelTie
    tiles: Ints | None  # uint32[rows, columns]: the map, as code points
    wrappers: WrapperTie
    dependencies: Dependencies | Parameters

    def bound_values(self) -> dict[str, str]:
        """Show each value that the environment must have, under the name that `may_vary` takes."""
        found, wrappers = self.dependencies, self.wrappers.names
        if isinstance(found, Dependencies):
            return {
                shown_path(path, wrappers): binding.text
                for path, binding in found.bindings.items()
                if binding.is_data or (path == "env:step" and found.scope.code != "none")
            }
        shown = {"step": f"that of {found.methods['step']}"} if "step" in found.methods else {}
        for each in found.values:
            owner = "env" if each.wrapper is None else f"wrapper{each.wrapper}"
            shown[shown_path(f"{owner}:{each.path}", wrappers)] = each.text
        return shown

    @property
    def is_traced(self) -> bool:
        """Whether the model was derived from the simulator's code, for actions of one type."""
        found = self.dependencies
        return isinstance(found, Dependencies) and found.scope.types != "none"


def shown_path(path: str, wrappers: Sequence[str]) -> str:
    """Write a path as `may_vary` and messages do."""
    owner, _, steps = path.partition(":")
    if owner.startswith("wrapper"):
        return f"{wrappers[int(owner.removeprefix('wrapper'))]}.{steps}"
    return steps
