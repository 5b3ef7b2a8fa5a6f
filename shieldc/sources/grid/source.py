"""The model source that bounds a simulator's step over the cells of a grid."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from shieldc import limits
from shieldc.interpret import Enclosure, given_ranges, hidden_ranges, leaves
from shieldc.program import Branch, Program
from shieldc.program.primitives import Interval
from shieldc.simulator import user_code
from shieldc.simulator.environment import Environment
from shieldc.simulator.reading import check_variables
from shieldc.sources.grid import axes as cutting
from shieldc.sources.grid.cover import Cover
from shieldc.sources.observer import Observer
from shieldc.sources.programs import ProgramTracing
from shieldc.sources.source import Draft, Source, Workers
from shieldc.spec.document import Spec
from shieldc.tracing import Assumptions, CannotFollow, Quantity, VariantSearch
from shieldc_runtime import ModelError
from shieldc_runtime.core.records import Ints
from shieldc_runtime.core.states import Axis, ByCells, Variable
from shieldc_runtime.core.ties import TableTie

# A simulator that wraps an angle itself may still leave it just outside the range, by rounding.
_FEW_TURNS, _ROUNDING = 2, 1e-4


class Gridded(Source):
    """A model that holds for every point of every cell."""

    remedy = "The simulator depends on something that a copy of it lacks, such as the time."

    def __init__(self, spec: Spec, environment: Environment) -> None:
        super().__init__(spec, environment)
        self._tracing = ProgramTracing(spec, environment)
        self._finite = [each for each in spec.variables if each.name not in spec.continuous]
        self.is_traced = not self._tracing.is_written
        if not self.is_traced:
            self.remedy = "Correct `step`, or widen it with a bounded draw."

    def labels_now(self, observation: object, state: int) -> frozenset[str]:
        """Return no labels, since no function gives any on a grid."""
        return frozenset()

    def program(self, observer: Observer) -> Program:
        """Trace the step over the variables' ranges."""
        self._tracing.names_values = True
        with self._blamed():
            self._trace(observer)
        return self._program

    def draft(self, observer: Observer, workers: Workers) -> Draft:
        """Trace the step into branches, and bound each over all cells."""
        spec, n_actions = self.spec, self.environment.n_actions
        with self._blamed():
            search, axes = self._trace(observer)
            narrow = {
                axis.variable.name: self._narrow_types(at, axis.variable)
                for at, axis in enumerate(axes)
            }
            axes = [cutting.with_cuts(spec, axis, narrow[axis.variable.name]) for axis in axes]
            states = ByCells((*self._finite_axes(), *axes))
            cutting.check_size(list(states.axes), n_actions)
            cover = Cover(states, self._program, self._whole)
            self._starts = self._start_cells(states, cover)
            boxes = cover.boxes(n_actions, ends=self.is_traced, signals=spec.signals is not None)
            labels = cutting.label_cells(spec, states.axes, narrow)
            assumptions = self._assumptions(search) if self.is_traced else None
        self._read = states.reader(self.environment.env.unwrapped, None, None)
        return Draft(boxes, states, labels, {}, spec.signals, assumptions=assumptions)

    def read_state(self, observation: object) -> int:
        """Find the cell that the live simulator is in."""
        return self._read(observation)

    def starts(self, tie: TableTie) -> tuple[Ints, bool]:
        """Return the cells that `initial` or `reset` gives."""
        # `initial` says nothing of what else a reset sets.
        are_given = bool(self.spec.initial_ranges) and not (self.is_traced or self._finite)
        return self._starts, are_given or not self._tracing.starts_are_sampled

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        self.spec.problems.raise_any()
        with user_code.blamed_on(self.spec, "state", doing="tracing"):
            try:
                yield
            except CannotFollow as error:
                hint = " Or give the dynamics as a function: `step: module:fn`." * self.is_traced
                raise ModelError(f"{error}{hint}") from None

    def _trace(self, observer: Observer) -> tuple[VariantSearch, list[Axis]]:
        """Trace again, with more turns, for as long as a wrapped variable can run on further."""
        spec, self._tracing.skipped = self.spec, observer.wrappers.untraced()
        check_variables(spec, self.environment.env)
        axes = [cutting.continuous_axis(spec, v) for v in spec.variables if v not in self._finite]
        cutting.check_size(axes, self.environment.n_actions)
        while True:
            search = self._tracing.search(list(map(_quantity, axes)), self._finite)
            self._program = search.program(starts_are_sampled=self._tracing.starts_are_sampled)
            forms = search.tracer.forms
            self._ranges = hidden_ranges(self._program, forms, self._tracing.first_values)
            self._whole = Enclosure(forms, given_ranges(self._program.inputs, self._ranges))
            if (turning := self._with_turns(axes)) == axes:
                return search, axes
            axes = turning

    def _with_turns(self, axes: list[Axis]) -> list[Axis]:
        """Allow each wrapped variable as many turns beyond its range as a step can take it."""
        turning = list(axes)
        branches = self._program.branches() if any(axis.period for axis in axes) else []
        for _, bounds in self._bounded([each for each in branches if not each.error], []):
            for at, (axis, (low, high)) in enumerate(zip(axes, bounds, strict=True)):
                if axis.period and not axis.edges[0] <= low <= high < axis.edges[-1]:
                    beyond = max(axis.edges[0] - low, high - axis.edges[-1]) / axis.period
                    turns = _FEW_TURNS if beyond < _ROUNDING else limits.GRID_TURNS
                    turning[at] = axis._replace(turns=max(turns, turning[at].turns))
        return turning

    def _bounded(
        self, branches: list[Branch], periods: list[float]
    ) -> Iterator[tuple[Branch, list[Interval]]]:
        """Yield the branches that can be taken, with their successors' bounds over the grid."""
        for enclosure, branch in leaves(self._whole, branches):
            yield branch, enclosure.all_bounds(branch.successors, periods)

    def _assumptions(self, search: VariantSearch) -> Assumptions:
        self.environment.env.reset(seed=0)
        snapshotter = search.tracer.snapshotter
        real = snapshotter.take(self._tracing.root)
        visits = [(None, each) for each in search.variants()]
        changed = frozenset[str]().union(*map(real.differences, search.left_behind))
        assumed = Assumptions(snapshotter, real, visits, [], changed, self._ranges)
        assumed.check_aliases(search.tracer.survey.stored_by_reset)
        return assumed

    def _narrow_types(self, at: int, variable: Variable) -> set[type]:
        """Return the types, other than doubles, in which the simulator keeps a variable."""
        env = self.environment.env
        kinds = {branch.successors[at].kind for branch in self._program.branches()}
        kinds.add(type(variable.read(env.unwrapped, env.reset(seed=0)[0])))
        return kinds & {np.float16, np.float32}

    def _finite_axes(self) -> list[Axis]:
        keys = {*self._program.steps, *(branch.key for branch in self._program.step_branches())}
        return [
            Axis(variable, values=tuple(sorted({key[at] for key in keys}, key=_in_order)))
            for at, variable in enumerate(self._finite)
        ]

    def _start_cells(self, states: ByCells, cover: Cover) -> Ints:
        axes, given = [axis for axis in states.axes if axis.edges], self.spec.initial_ranges
        is_start = np.zeros(np.prod(states.shape), bool)
        for branch, bounds in self._bounded(self._program.starts, [axis.period for axis in axes]):
            ranges = [tuple(np.array(given[a.variable.name])) for a in axes] if given else bounds
            if isinstance(cells := cover.cells_in(branch.key, ranges), str):
                raise ModelError(f"an episode can start outside the range of `{cells}`. Widen it.")
            is_start[cells] = True
        return np.flatnonzero(is_start)


def _quantity(axis: Axis) -> Quantity:
    return Quantity(
        axis.variable, axis.edges[0], axis.span(axis.size - 1)[1], axis.period, axis.turns
    )


def _in_order(value: object) -> tuple[bool, object]:
    return (False, value) if isinstance(value, int | float) else (True, str(value))
