"""Declare the keys of a spec and the types of their values."""

import json
import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from math import isfinite, pi
from numbers import Real
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    GetJsonSchemaHandler,
    PlainValidator,
    WithJsonSchema,
    WrapValidator,
    model_validator,
)
from pydantic_core import CoreSchema

from shieldc import limits

T = TypeVar("T")


def _as_list(value: object) -> list[object]:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    items = value if isinstance(value, list | tuple | range) else [value]
    if set(map(type, items)) == {int}:  # as in a long list of states
        return list(items)
    return [item.item() if isinstance(item, np.generic) else item for item in items]


def _name(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | np.integer) or value == "":
        raise ValueError("expected a name (put it in quotes if it is meant as one)")
    return str(value)


def _formula(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        raise ValueError("expected a guard or formula, in quotes")
    return value


def _function(value: object) -> object:
    if not isinstance(value, str) and not callable(value):
        raise ValueError("expected a function, written module:function or file.py:function")
    return value


def _rate(value: object) -> Fraction:
    text = str(value).replace(" ", "")
    if not re.fullmatch(r"\d{1,30}/0*[1-9]\d{0,30}|(\d{1,30}\.?|\d*\.\d{1,30})(e-?\d{1,3})?", text):
        raise ValueError("expected a decimal such as 0.05 or a fraction such as 1/3, not negative")
    return Fraction(text)


class _OneOrMany:
    def __get_pydantic_json_schema__(
        self, core: CoreSchema, handler: GetJsonSchemaHandler
    ) -> object:
        many = handler(core)
        return {"anyOf": [many["items"], many]}


def _typed(*types: str) -> WithJsonSchema:
    return WithJsonSchema({"type": list(types)})


Many = Annotated[list[T], BeforeValidator(_as_list), _OneOrMany()]
Name = Annotated[str, PlainValidator(_name), _typed("string", "integer")]
Text = Annotated[str, PlainValidator(_formula), _typed("string", "boolean")]
Function = Annotated[str | Callable[..., Any], PlainValidator(_function), _typed("string")]
Rate = Annotated[Fraction, PlainValidator(_rate), _typed("number", "string")]
Index = Annotated[int, Field(ge=0)]


class _Or:
    def __init__(self, kind: str) -> None:
        self._kind = kind

    def __get_pydantic_json_schema__(
        self, core: CoreSchema, handler: GetJsonSchemaHandler
    ) -> object:
        return {"anyOf": [handler(core), {"type": self._kind}]}


def _by_part(value: object, as_actions: Callable[[object], object]) -> object:
    if isinstance(value, Mapping):
        return {_name(part): as_actions(values) for part, values in value.items()}
    return as_actions(value)


class Section(BaseModel):
    """A mapping in a spec, which takes no unknown keys and converts no types."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)


def _key(description: str, default: object = None, **options: Any) -> Any:
    return Field(default, description=description, **options)


class Env(Section):
    """Says how to make the environment."""

    entry_point: Function | None = _key("A Gymnasium id, module:callable or file.py:callable.")
    kwargs: dict[str, Any] | None = _key("Arguments for the entry point.")


class Label(Section):
    """Says where a label holds. All its keys must match, and each takes a value or a list."""

    tiles: Many[Name] | None = _key("States whose tile in env.desc is one of these.")
    states: Many[Index] | None = _key("These states.")
    reward: Many[FiniteFloat] | None = _key("Transitions with one of these rewards.")
    info: Many[Name] | None = _key("Transitions whose info has one of these, not zero or false.")
    actions: Annotated[Many[Index], WrapValidator(_by_part), _Or("object")] | None = _key(
        "Transitions by one of these actions. For joint actions, values by agent or by position."
    )
    terminated: Many[bool] | None = _key("Transitions that end the episode, or do not.")
    from_states: Many[Index] | None = _key("Transitions out of these states.")
    to_states: Many[Index] | None = _key("Transitions into these states.")


class Transition(Section):
    """Moves the automaton from one state to another on the steps where a guard holds."""

    source: Name = Field(alias="from")
    to: Name
    when: Text = _key("A guard over labels.", ...)


class Dfa(Section):
    """Writes a property out as a deterministic automaton."""

    states: Many[Name]
    initial: Name
    accepting: Many[Name] = _key("The states that mean a violation. They are permanent.", ...)
    transitions: Many[Transition] = _key("With none that matches, the monitor stays.", ...)


class Frequency(Section):
    """Bounds the share of steps on which a guard holds."""

    unsafe: Text = _key("A guard: the steps to count.", ...)
    alpha: Rate = _key("Their greatest share of all steps: a decimal, or p/q.", ...)
    burst: Rate = _key("The most credit that can be saved up.", 1)


class Explore(Section):
    """Says how to search the simulator for its states."""

    resets: int | None = _key(
        "Start from the seeds 0 to resets - 1. Default: follow the draws of reset.",
        ge=1,
        le=limits.RESETS,
    )
    ignore: Many[Name] | None = _key("Attributes that make no difference beyond the key.")
    key_fn: Function | None = _key(
        "fn(env) returns the state's identity. Default: the observation."
    )
    label_fn: Function | None = _key("fn(env) returns label names.")
    max_states: int = _key("Give up past this many states.", limits.EXPLORED_STATES, ge=1)


def _bound(value: object) -> float:
    """Read a number, or a multiple of pi such as `-pi` or `2 pi`."""
    if turns := re.fullmatch(r"(-?)([\d.]*)\*?pi(?:/([1-9]\d*))?", str(value).replace(" ", "")):
        return float(turns[1] + (turns[2] or "1")) * pi / int(turns[3] or 1)
    if isinstance(value, bool) or not isinstance(value, Real) or not isfinite(value):
        raise ValueError("expected numbers, or multiples of pi")
    return float(value)


def _range(value: object) -> tuple[float, float]:
    ends = list(map(_bound, _as_list(value)))
    if len(ends) not in (1, 2) or ends[0] > ends[-1]:
        raise ValueError("expected [least, greatest]")
    return ends[0], ends[-1]


Range = Annotated[tuple[float, float], PlainValidator(_range), _typed("array")]


class Variable(Section):
    """Names a value in the simulator. With `cells` it is continuous, and the model is a grid."""

    at: str = _key("A path such as env.level or observation[0].", ...)
    range: Range | None = _key("Its least and greatest value. Leaving the range loses.")
    cells: int | None = _key("The number of equal cells to cut the range into.", ge=1)
    wrap: bool = _key("Whether the range is periodic, as for an angle.", False)

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: object) -> object:
        return {"at": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _has_both(self) -> "Variable":
        if (self.range is None) != (self.cells is None) or (self.wrap and not self.cells):
            raise ValueError("a continuous variable needs both `range` and `cells`")
        if self.range and self.range[0] == self.range[1]:
            raise ValueError("its range needs two different ends")
        return self


class Actions(Section):
    """Cuts a continuous action space into cells."""

    cells: int = _key("The number of equal cells in each dimension.", ..., ge=1)


def _initial(value: object, as_states: Callable[[object], object]) -> object:
    if isinstance(value, Mapping):
        return {str(name): _range(ends) for name, ends in value.items()}
    return as_states(value)


class Property(Section):
    """Gives one safety property, as exactly one of dfa, ltl and frequency."""

    dfa: Dfa | None = _key("An automaton whose accepting states mean a violation.")
    ltl: Text | None = _key("A safety formula, such as G(low -> F[0:5] charger).")
    frequency: Frequency | None = _key("A bound on the share of unsafe steps.")


class SpecFile(Property):
    """A shieldc safety spec."""

    properties: dict[Name, Property] | None = _key("Named properties, all enforced together.")
    env: Env | None = _key("The environment. Optional when given as --env.")
    coalition: Many[Name] | None = _key(
        "In a PettingZoo game: the agents that the shield controls. Default: all.", min_length=1
    )
    state: dict[Name, Annotated[Variable, _Or("string")]] | None = _key(
        "Variables, each a path such as env.level, or a mapping with at, range and cells."
    )
    step: Function | None = _key("On a grid: fn(values, action, rng) returns the next values.")
    actions: Actions | None = _key("On a grid: cuts a Box of actions into cells.")
    labels: dict[Name, Label] | None = _key("Labels of states or of transitions, by name.")
    label_fn: Function | None = _key("fn(state) returns label names. env.NAME names a method.")
    transition_label_fn: Function | None = _key(
        "fn(state, action, next_state, reward, terminated) returns label names."
    )
    initial: Annotated[Many[Index], WrapValidator(_initial), _Or("object")] | None = _key(
        "Start states or, on a grid, a range for each variable."
    )
    terminal: Text | None = _key("A guard over state labels: arriving there ends the episode.")
    on_termination: Literal["absorb", "stop"] = _key(
        "absorb: the last state's labels hold for ever. stop: nothing follows.", "absorb"
    )
    model: Function | None = _key("fn(env) returns a P-style table or a Dynamics.")
    state_fn: Function | None = _key("fn(observation) returns the model's state.")
    explore: Explore | None = _key("Options for exploring the simulator.")
    may_vary: Many[Name] | None = _key(
        "Attributes of the environment that may differ from their values at synthesis."
    )
    risk: FiniteFloat | None = _key(
        "The greatest probability that an episode violates.", ge=0, lt=1
    )
    horizon: int | None = _key(
        "With risk: episodes are cut off after this many steps.", ge=1, le=limits.HORIZON
    )


def json_schema() -> dict[str, Any]:
    """Return the JSON Schema of a spec, which docs/spec.schema.json holds for editors."""
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, **SpecFile.model_json_schema()}


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=2))
