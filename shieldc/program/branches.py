"""A whole program: the branches of a step, for each action and each way of standing before it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from shieldc.program.values import Equation, Input, Value, in_order

Key = tuple[object, ...]  # the values of the variables that are not numbers to compute with


class Condition(NamedTuple):
    """A test, and how it comes out."""

    test: Equation
    truth: bool


Conditions = tuple[Condition, ...]


class Carried(NamedTuple):
    """A hidden number as a branch leaves it."""

    attribute: str
    name: str  # with its index, if the attribute holds several
    value: Value


class Fork(NamedTuple):
    """A place at which the simulator went one of several ways."""

    place: str  # file and line
    taken: Condition | str  # a text for a draw among a few values


@dataclass(frozen=True)
class Branch:
    """One path through a step, or through a reset."""

    conditions: Conditions
    successors: tuple[Value, ...] = ()  # for each variable that is a number
    key: Key = ()
    terminated: bool = False
    signal: float = 0.0  # what labels read of the reward and of `info`
    carried: tuple[Carried, ...] = ()
    error: str = ""  # what the simulator raises here, if it does
    forks: tuple[Fork, ...] = field(default=(), compare=False)

    @property
    def results(self) -> list[Value]:
        """All that the branch tests and gives."""
        tests = [condition.test for condition in self.conditions]
        return [*tests, *self.successors, *(each.value for each in self.carried)]

    def sliced(self) -> "Branch":
        """Drop all that says nothing of where the variables are, or of where they go."""
        used = {each for value in self.successors for each in value.inputs}
        conditions = tuple(
            condition
            for condition in dict.fromkeys(self.conditions)
            if self.error
            or any(each in used or each.role == "variable" for each in condition.test.inputs)
        )
        return replace(self, conditions=conditions, carried=(), forks=())


# By action: the branches from one way of standing. All those of one key count for it together.
Variant = list[list[Branch]]


@dataclass(frozen=True)
class Program:
    """What a simulator's `reset` and `step` compute."""

    variables: tuple[str, ...]  # the names of a branch's successors
    key_names: tuple[str, ...]
    starts: list[Branch]
    steps: Mapping[Key, list[Variant]]
    names: Mapping[Value, str] = field(default_factory=dict)  # that the simulator has for values
    starts_are_sampled: bool = False

    def step_branches(self) -> Iterator[Branch]:
        """Yield the branches of every key, variant and action."""
        for variants in self.steps.values():
            for by_action in variants:
                for branches in by_action:
                    yield from branches

    def branches(self) -> list[Branch]:
        """List the branches of the reset and of the step."""
        return [*self.starts, *self.step_branches()]

    def sliced(self, key: Key, action: int) -> list[Branch]:
        """List what an action can do to the variables, each way once."""
        branches = (branch for variant in self.steps[key] for branch in variant[action])
        return list(dict.fromkeys(branch.sliced() for branch in branches))

    @cached_property
    def inputs(self) -> list[Input]:
        """Every input that some branch depends on."""
        results = (value for branch in self.branches() for value in branch.results)
        return list({each: None for value in results for each in value.inputs})

    @cached_property
    def equations(self) -> list[Equation]:
        """Every equation, each after its operands."""
        results = (value for branch in self.branches() for value in branch.results)
        return [value for value in in_order(results) if type(value) is Equation]
