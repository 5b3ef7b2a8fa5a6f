"""Write a program out as its author might have: Python's syntax, and the simulator's own names."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from math import pi, tau
from typing import NamedTuple

import numpy as np

from shieldc.program.branches import Branch, Condition, Fork, Program
from shieldc.program.values import Constant, Equation, Input, Value, in_order

_LONGEST = 60  # characters of an expression that has no name


class _Text(NamedTuple):
    text: str
    precedence: int = 9


_LEGEND = """\
# x' is the value of x after the step. A hidden number is one that changes and that `state` does not
# name. Ways differ in a number's type, or in what else the simulator holds, and all of them count.
# Constants are rounded. What bears on no variable, label or ending is left out, as is a test that
# always comes out the same."""
_NAMED = {pi: "pi", tau: "tau"}


def printed(program: Program, action_names: Sequence[str], labelled: Callable[[float], str]) -> str:
    """Return a program as text. `labelled` describes a signal. Ways that read alike are one."""
    sections = [("reset", program.starts)] if not program.starts_are_sampled else []
    for key, variants in program.steps.items():
        where = "".join(f", {n} = {v!r}" for n, v in zip(program.key_names, key, strict=True))
        for action, name in enumerate(action_names):
            sections += [(f"step, {name}{where}", variant[action]) for variant in variants]
    bodies = defaultdict[str, dict[str, None]](dict)
    for title, branches in sections:
        for tree in _trees(branches):
            bodies[title][
                "\n".join(f"    {line}" for line in _Writer(program, tree, labelled).lines())
            ] = None
    blocks = [_LEGEND, "\n".join(["inputs:", *_inputs(program)])]
    if program.starts_are_sampled:
        blocks.append("reset:\n    not traced. The starts are sampled, or given by `initial`.")
    for title, texts in bodies.items():
        ways = [text for text in texts if not any(_is_part_of(text, other) for other in texts)]
        for number, text in enumerate(ways, 1):
            blocks.append(f"{title}{f', way {number}' * (len(ways) > 1)}:\n{text}")
    return "\n\n".join(blocks)


def _is_part_of(text: str, other: str) -> bool:
    """Tell whether one way is another with some cases left out, as a first step's often is."""

    def statements(lines: str) -> list[str]:
        return [line.partition("#")[0].strip().removeprefix("el") for line in lines.splitlines()]

    remaining = iter(statements(other))
    return len(text) < len(other) and all(each in remaining for each in statements(text))


def _inputs(program: Program) -> list[str]:
    described = defaultdict[tuple[str, str], dict[str, None]](dict)
    order = {name: at for at, name in enumerate(program.variables)}
    for each in sorted(program.inputs, key=lambda each: order.get(each.name, len(order))):
        if each.role != "draw":
            values = "its cell" if each.role == "action" else str(each.distribution)
            described[each.name, each.role][f"{each.kind.__name__}, {values}"] = None
    width = max((len(name) for name, _ in described), default=0)
    return [
        f"    {name:{width}}  {role:8}  {'; or '.join(texts)}"
        for (name, role), texts in described.items()
    ]


def _trees(branches: Sequence[Branch]) -> Iterator[list[Branch]]:
    """Part the branches into those of each run of the tracer, which begin with the same fork."""
    groups: list[list[Branch]] = []
    for branch in branches:
        fits = (g for g in groups if all(_diverge(branch.forks, other.forks) for other in g))
        if (group := next(fits, None)) is None:
            groups.append(group := [])
        group.append(branch)
    yield from groups


def _diverge(first: Sequence[Fork], second: Sequence[Fork]) -> bool:
    return any(one != other for one, other in zip(first, second, strict=False))


class _Writer:
    """Writes one tree of branches, with each equation where it is first needed."""

    def __init__(
        self, program: Program, branches: list[Branch], labelled: Callable[[float], str]
    ) -> None:
        self._program, self._branches, self._labelled = program, branches, labelled
        results = dict.fromkeys(value for branch in branches for value in branch.results)
        self._uses = Counter(each for value in in_order(results) for each in value.operands)
        self._uses.update(results.keys())
        self._taken = {each.name for each in program.inputs if each.role != "draw"}
        self._names: dict[Value, str] = {}

    def lines(self) -> list[str]:
        return self._block(self._branches, 0, {}, set()) or ["pass"]

    def _block(
        self, branches: list[Branch], depth: int, texts: dict[Value, _Text], said: set[object]
    ) -> list[str]:
        """Write what all these branches give, and then their next fork."""
        lines, texts = list[str](), dict(texts)
        first, *others = map(self._outcome, branches)
        common = [each for each in first if each not in said and all(each in o for o in others)]
        for name, result in common:
            if isinstance(result, Value):
                lines += self._definitions(result, texts)
                text, texts[result] = (
                    texts[result],
                    _Text(name) if result.operands else texts[result],
                )
                lines.append(f"{name} = {text.text}")
            else:
                lines.append(f"{name} = {result}" if result else name)
        groups = defaultdict[Fork, list[Branch]](list)
        for branch in branches if others else ():
            groups[branch.forks[depth]].append(branch)
        for fork in groups:
            lines += (
                self._definitions(fork.taken.test, texts) if type(fork.taken) is Condition else ()
            )
        bodies = {
            fork: self._block(g, depth + 1, texts, said.union(common)) for fork, g in groups.items()
        }
        ways = [(fork, body) for fork, body in bodies.items() if body]
        for position, ((place, taken), body) in enumerate(ways):
            head = _head(taken, texts, position)
            outermost = [line for line in body if not line.startswith(" ")]
            is_one_if = all(line.startswith(("elif ", "else")) for line in outermost[1:])
            if head == "else" and body[0].startswith("if ") and is_one_if:
                lines += ["el" + body[0], *body[1:]]
            else:
                lines.append(f"{head}:  # {place}" if place and head != "else" else f"{head}:")
                lines += [f"    {line}" for line in body]
        return lines

    def _outcome(self, branch: Branch) -> list[tuple[str, Value | str]]:
        if branch.error:
            return [(f"raise {branch.error}", "")]
        found: list[tuple[str, Value | str]] = [
            *zip(self._program.variables, branch.successors, strict=True),
            *zip(self._program.key_names, map(repr, branch.key), strict=True),
            *((each.name, each.value) for each in branch.carried),
        ]
        changed = [
            (f"{name}'", value) for name, value in found if getattr(value, "name", "") != name
        ]
        signal = [(self._labelled(branch.signal), "")] if branch.signal else []
        return [*changed, *signal, *([("terminate", "")] if branch.terminated else [])]

    def _definitions(self, result: Value, texts: dict[Value, _Text]) -> Iterator[str]:
        """Give a text to a result and to all it needs. Yield a line for each that is named."""
        for value in in_order([result], texts):
            texts[value] = text = _written(value, texts)
            is_draw = type(value) is Input and value.role == "draw"
            longest = _LONGEST / 4 if self._uses[value] > 1 else _LONGEST
            is_worth_a_name = value in self._program.names or len(text.text) > longest
            if is_draw or (value.operands and value is not result and is_worth_a_name):
                texts[value] = _Text(name := self._name(value))
                yield f"{name} = {text.text}"

    def _name(self, value: Value) -> str:
        if value not in self._names:
            stem = self._program.names.get(value) or ("draw" if type(value) is Input else "t")
            names = (f"{stem}{number if number > 1 else ''}" for number in count(1))
            self._names[value] = next(name for name in names if name not in self._taken)
            self._taken.add(self._names[value])
        return self._names[value]


def _head(taken: Condition | str, texts: Mapping[Value, _Text], position: int) -> str:
    if isinstance(taken, str):
        return f"if it draws {taken}"
    test = texts[taken.test].text
    if taken.truth:
        return f"{'elif' if position else 'if'} {test}"
    return "else" if position else f"if not ({test})"


def _written(value: Value, texts: Mapping[Value, _Text]) -> _Text:
    if type(value) is Constant:
        number = f"{value.number:.6g}" if isinstance(value.number, float) else str(value.number)
        return _Text(_NAMED.get(value.number, number), 6 if number.startswith("-") else 9)
    if type(value) is Input:
        return _Text(str(value.distribution) if value.role == "draw" else value.name)
    assert type(value) is Equation
    primitive, parts = value.primitive, [texts[operand] for operand in value.operands]
    if value.function in (float, np.float64) and value.operands[0].kind in (float, np.float64):
        return parts[0]
    if not primitive.symbol:
        return _Text(f"{primitive.name}({', '.join(part.text for part in parts)})")

    def enclosed(part: _Text, least: int) -> str:
        return part.text if part.precedence >= least else f"({part.text})"

    level = primitive.precedence
    if (
        primitive.symbol == "+"
        and parts[1:]
        and parts[1].text[0] == "-"
        and not value.operands[1].inputs
    ):
        return _Text(f"{enclosed(parts[0], level)} - {parts[1].text[1:]}", level)
    if len(parts) == 1:
        return _Text(primitive.symbol + enclosed(parts[0], level + 1), level)
    first = enclosed(parts[0], level + (primitive.symbol == "**"))
    return _Text(f"{first} {primitive.symbol} {enclosed(parts[1], level + 1)}", level)
