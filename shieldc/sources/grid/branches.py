"""Trace a step into branches: the conditions of each path, and the expressions that it gives."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from shieldc import limits
from shieldc.sources.environment import Environment
from shieldc.sources.grid.symbols import Symbol, SymbolicCamera, SymbolicCopy, put
from shieldc.tracing.arrays import packed
from shieldc.tracing.copies import Copy
from shieldc.tracing.domains import anything
from shieldc.tracing.enclosures import Enclosure, OnAxis, is_test
from shieldc.tracing.expressions import Node, constant, operation, variable
from shieldc.tracing.linear import Forms
from shieldc.tracing.paths import Options, Path, current
from shieldc.tracing.signals import Untraceable, active
from shieldc.tracing.snapshots import Snapshot
from shieldc.tracing.tracer import Method, Tracer
from shieldc.tracing.unknown import Unknown, settled
from shieldc_runtime import ModelError
from shieldc_runtime.core.actions import ActionCells
from shieldc_runtime.core.model import Signals
from shieldc_runtime.core.states import Axis, Variable, plain_key

Conditions = tuple[tuple[Node, bool], ...]
Key = tuple[Any, ...]  # the values of the finite variables

_MAX_DEPTH, _MAX_VALUES, _WIDE = 200, 256, 1e15


class Branch(NamedTuple):
    """One path through a step, or a reset."""

    conditions: Conditions
    successors: tuple[Node, ...]  # for each continuous axis
    key: Key
    terminated: bool
    signal: float


def every_branch(branches: dict[Key, list[dict[Branch, None]]]) -> Iterator[Branch]:
    """Yield the branches of all keys and actions."""
    return (branch for by_action in branches.values() for found in by_action for branch in found)


class GridTracer(Tracer):
    """Forks at each test of a variable, unless no cell of the grid can go that way."""

    camera: SymbolicCamera
    camera_type, copy_type = SymbolicCamera, SymbolicCopy

    def watch_over(self, axes: Sequence[Axis], finite: Sequence[Variable], forms: Forms) -> None:
        """Say what the variables are. This comes before any tracing."""
        self._axes, self._finite = axes, finite
        whole = [(np.float64(a.edges[0]), np.float64(a.span(a.size - 1)[1])) for a in axes]
        self._enclosures: dict[Conditions, Enclosure | None] = {(): Enclosure(forms, whole)}
        self._conditions: Conditions = ()
        self.camera.span_of = self._span

    def enclosure(self, conditions: Conditions) -> Enclosure | None:
        """Return what is known over the whole grid under some conditions; None if they fail."""
        if conditions not in self._enclosures:
            before = self.enclosure(conditions[:-1])
            self._enclosures[conditions] = before and before.assuming(*conditions[-1])
        return self._enclosures[conditions]

    def branches(
        self, snapshot: Snapshot, method: Method, call: Callable[[Any], tuple[bool, float]]
    ) -> list[tuple[Branch, Snapshot]]:
        """Trace `call(env)`, which returns whether it terminated, and its signal."""

        def run(copy: Copy) -> tuple[Branch, Snapshot]:
            self._conditions, active.stores_unknowns = (), True
            try:
                terminated, signal = call(copy.root[0])
            finally:
                active.stores_unknowns = False
            successors, key, after = self._read(copy.root)
            conditions = _relevant(self._conditions, successors)
            return Branch(conditions, successors, key, terminated, signal), after

        return [
            result for _, result in self.watched(partial(self.follow, snapshot, method, run, None))
        ]

    def new_path(self, method: Method) -> Path[Any]:
        """Return a path on which this tracer decides the tests."""
        return Path(_MAX_DEPTH, limits.GRID_PATHS, self._decide)

    def _span(self, node: Node) -> tuple[float, ...]:
        whole = self.enclosure(())
        assert whole is not None
        low, high = whole.bounds(node)
        return (float(low), float(high)) if high - low < _WIDE else ()

    def _decide(self, node: Node) -> Any:
        if is_test(node):
            tests = [(truth, (node, truth)) for truth in (False, True)]
            return type(node.example)(self._fork(lambda: tests))
        if isinstance(node.example, float | np.floating):
            raise Untraceable("it needs the exact value of a continuous number")
        return type(node.example)(self._fork(partial(self._values, node)))

    def _values(self, node: Node) -> list[tuple[int, tuple[Node, bool]]]:
        known = self.enclosure(self._conditions)
        assert known is not None
        low, high = known.bounds(node)
        if not high - low < _MAX_VALUES:
            raise Untraceable("it needs the exact value of a whole number that can have too many")
        values = range(int(low), int(high) + 1)
        return [(value, (operation(operator.eq, node, constant(value)), True)) for value in values]

    def _fork(self, candidates: Callable[[], list[tuple[Any, tuple[Node, bool]]]]) -> Any:
        def options() -> Options[Any]:
            every, taken = candidates(), self._conditions
            every = [each for each in every if each[1] in taken] or every
            return [(1.0, c) for c in every if self.enclosure((*taken, c[1]))] or [(1.0, every[0])]

        value, condition = current().fork(options)
        if self.enclosure((*self._conditions, condition)):
            self._conditions += (condition,)
        return value

    def _read(self, root: list[Any]) -> tuple[tuple[Node, ...], Key, Snapshot]:
        simulator, replaced, successors, key = root[0].unwrapped, list[Any](), [], []
        for each in self._finite:
            value = settled(held := each.read(simulator, None))
            if type(held) is Unknown:
                put(simulator, each.path, value)
            if isinstance(plain := plain_key(value), tuple | bytes):
                raise ModelError(f"`{each.name}` is {value!r}. On a grid, name each part of it.")
            key.append(plain)
        values = [axis.variable.read(simulator, None) for axis in self._axes]
        for number, (axis, value) in enumerate(zip(self._axes, values, strict=True)):
            if not issubclass(value.__class__, int | float | np.integer | np.floating):
                raise ModelError(
                    f"`{axis.variable.name}` is a {value.__class__.__name__}, not a number."
                )
            successors.append(value.node if type(value) is Unknown else constant(value))
            kind = value.__class__ if isinstance(value, np.number) else float
            try:
                put(
                    simulator,
                    axis.variable.path,
                    Symbol(kind, number, axis.period, axis.turns),
                    replaced,
                )
            except AttributeError:
                raise ModelError(
                    f"`{axis.variable.name}` cannot be set. Name the attribute that stores it."
                ) from None
        return tuple(successors), tuple(key), self.camera.take_symbolic(root, replaced)


def stepping(
    environment: Environment, signals: Signals | None, action: int, env: Any
) -> tuple[bool, float]:
    """Take a step with an action, or with any point of a cell of actions."""
    given: object
    if isinstance(cut := environment.actions, ActionCells):
        spans = zip(*(corner[action].tolist() for corner in cut.corners), strict=True)
        nodes = (
            variable(("action", at), anything(False, *span), cut.low.dtype.type)
            for at, span in enumerate(spans)
        )
        given = packed(list(map(Unknown, nodes)), cut.low.shape)
    else:
        given = environment.sent(action)
    _, reward, terminated, _, info = env.step(given)
    return bool(terminated), 0.0 if signals is None else signals.code(reward, info)


def _relevant(conditions: Conditions, successors: tuple[Node, ...]) -> Conditions:
    """Drop the conditions that say nothing of a cell, or of where it leads."""
    used = {variable for node in successors for variable in node.variables}
    return tuple(
        condition
        for condition in dict.fromkeys(conditions)
        if any(v in used or isinstance(v.domain, OnAxis) for v in condition[0].variables)
    )
