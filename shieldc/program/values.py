"""The values of a program: inputs, constants, and equations that apply a primitive to others.

Each has the very type that the simulator's number has, be it `float` or `np.int8`. An equation
keeps the function that the simulator called, so evaluating it on numbers is exact. Equal values
are as a rule one object, so they are compared by identity, and common work is done once.
"""

from collections.abc import Callable, Container, Hashable, Iterable
from typing import Literal, TypeVar
from weakref import WeakValueDictionary

from shieldc.program.distributions import Distribution
from shieldc.program.primitives import Function, Number, Primitive, kind_of_result

V = TypeVar("V", bound="Value")

# A `variable` of the spec; a part of a continuous `action`; a `draw`; a `hidden` number that the
# simulator keeps and no variable names; or the whole `turns` by which an angle has run on.
Role = Literal["variable", "action", "draw", "hidden", "turns"]

_MAX_INTERNED = 200_000
_interned: dict[Hashable, "Value"] = {}
_inputs: WeakValueDictionary[Hashable, "Input"] = WeakValueDictionary()  # Two must never be equal.


class Value:
    """A number that a program computes."""

    __slots__ = ("inputs", "kind", "pattern")
    kind: type
    inputs: tuple["Input", ...]  # all that it depends on
    pattern: int  # the same for values that differ only in their constants and ranges

    @property
    def operands(self) -> tuple["Value", ...]:
        """The values that this one is computed from."""
        return ()


class Constant(Value):
    """A number that is known."""

    __slots__ = ("number",)

    def __init__(self, number: Number) -> None:
        self.number, self.kind, self.inputs, self.pattern = number, type(number), (), 0


class Input(Value):
    """A number that a program is given."""

    __slots__ = ("__weakref__", "attribute", "distribution", "name", "role")

    def __init__(
        self, role: Role, name: str, kind: type, distribution: Distribution, attribute: str
    ) -> None:
        self.role, self.name, self.kind, self.distribution = role, name, kind, distribution
        self.attribute = attribute  # that a hidden number lies in
        self.inputs, self.pattern = (self,), hash((role, kind))


class Equation(Value):
    """The result of one primitive."""

    __slots__ = ("function", "operands", "place", "primitive")
    operands: tuple[Value, ...]

    def __init__(
        self, primitive: Primitive, function: Function, operands: tuple[Value, ...], kind: type
    ) -> None:
        self.primitive, self.function = primitive, function
        self.operands, self.kind = operands, kind
        self.place = ""  # in the simulator, if the primitive has no bounds
        self.pattern = hash((id(function), *[operand.pattern for operand in operands]))
        inputs = tuple({each: None for operand in operands for each in operand.inputs})
        # Sharing the tuple keeps a long chain of equations small.
        self.inputs = next((o.inputs for o in operands if len(o.inputs) == len(inputs)), inputs)


def constant(number: Number) -> Constant:
    """Return the value of a number."""
    key: tuple[object, ...] = (
        type(number),
        number or str(number),
    )  # `==` does not see the sign of a zero.
    return _interned.get(key) or _intern(key, Constant, number)  # type: ignore[return-value]


def input_of(
    role: Role, name: str, kind: type, distribution: Distribution, attribute: str = ""
) -> Input:
    """Return the input of this name. Two inputs of one run must not have the same."""
    fields = role, name, kind, distribution, attribute
    return _inputs.get(fields) or _inputs.setdefault(fields, Input(*fields))


def equation(
    primitive: Primitive, function: Function, *operands: Value, kind: type | None = None
) -> Equation:
    """Return the result of a function, which is one of the primitive's, on some values.

    Its `kind` is found by trying the function, unless it is given.
    """
    found = _interned.get(key := (function, *operands))
    if found is None:
        examples = (o.number if type(o) is Constant else o.kind for o in operands)
        kind = kind or kind_of_result(function, *examples)
        return _intern(key, Equation, primitive, function, operands, kind)
    return found  # type: ignore[return-value]


def in_order(
    results: Iterable[Value],
    known: Container[Value] = (),
    needs: Callable[[Value], Iterable[Value]] = lambda value: value.operands,
) -> list[Value]:
    """List the values that some results need, each after those that it needs itself.

    What is `known` is left out, with all that only it needs.
    """
    ordered: dict[Value, None] = {}
    pending = [(value, False) for value in reversed(list(results))]
    while pending:
        value, is_ready = pending.pop()
        if is_ready:
            ordered[value] = None
        elif value not in ordered and value not in known:
            pending.append((value, True))
            pending += [(each, False) for each in reversed(list(needs(value)))]
    return list(ordered)


def _intern(key: Hashable, make: Callable[..., V], *arguments: object) -> V:
    found = _interned.get(key)
    if found is None:
        if len(_interned) >= _MAX_INTERNED:
            _interned.clear()
        found = _interned[key] = make(*arguments)
    return found  # type: ignore[return-value]
