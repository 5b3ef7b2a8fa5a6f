"""The model source that bounds a simulator's step over the cells of a grid."""

import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from shieldc import limits
from shieldc.sources import user_code
from shieldc.sources.environment import Environment
from shieldc.sources.explore.hidden import differences
from shieldc.sources.grid import axes as cutting
from shieldc.sources.grid.branches import Branch, GridTracer, every_branch, stepping
from shieldc.sources.grid.cover import Cover
from shieldc.sources.grid.search import VariantSearch
from shieldc.sources.grid.symbols import InertSymbolicCopy
from shieldc.sources.observer import Observer
from shieldc.sources.reading import check_variables
from shieldc.sources.source import Draft, Source, Workers
from shieldc.spec.document import Spec
from shieldc.tracing.assumptions import Assumptions
from shieldc.tracing.constants import Constants
from shieldc.tracing.hiding import Settings, retrying
from shieldc.tracing.intervals import Interval
from shieldc.tracing.linear import Forms
from shieldc.tracing.signals import Untraceable
from shieldc.tracing.tracer import CannotFollow
from shieldc_runtime import ModelError
from shieldc_runtime.core.records import Ints
from shieldc_runtime.core.states import Axis, ByCells, Variable
from shieldc_runtime.core.ties import TableTie
from shieldc_runtime.envs.gate import Step

_SAMPLED_RESETS = 20
_DEEPEST_EXPRESSION = 10_000  # calls


class _Written(gym.Env[Any, Any]):
    """Stands in for the simulator, with the spec's `step` function."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.function, self.values = function, dict[str, object]()
        self.np_random = np.random.default_rng(0)

    def step(self, action: object) -> Step:
        after = self.function(dict(self.values), action, self.np_random)
        if not isinstance(after, Mapping) or after.keys() != self.values.keys():
            raise ModelError(f"`step` must return a dictionary of {', '.join(self.values)}.")
        self.values = {name: after[name] for name in self.values}
        return None, 0.0, False, False, {}


class Gridded(Source):
    """A model that holds for every point of every cell."""

    def __init__(self, spec: Spec, environment: Environment) -> None:
        super().__init__(spec, environment)
        env, self._forms, self._written = environment.env, Forms(), None
        self.remedy = (
            "The simulator depends on something that a copy of it lacks, such as the time."
        )
        if spec.fields.step is not None:
            with user_code.blamed_on(spec, "step"):
                self._written = _Written(user_code.resolve(spec.fields.step, spec.folder))
            self.remedy = "Correct `step`, or widen it with a bounded draw."
        self._root: list[Any] = [self._written or env]
        self._starts_are_sampled, self.is_traced = False, self._written is None

    def labels_now(self, observation: object, state: int) -> frozenset[str]:
        """Return no labels, since no function gives any on a grid."""
        return frozenset()

    def draft(self, observer: Observer, workers: Workers) -> Draft:
        """Trace the step into branches, and bound each over all cells."""
        spec, n_actions = self.spec, self.environment.n_actions
        spec.problems.raise_any()
        self._skipped = observer.wrappers.untraced()
        with user_code.blamed_on(spec, "state", doing="tracing"), ExitStack() as stack:
            stack.enter_context(np.errstate(all="ignore"))
            stack.callback(sys.setrecursionlimit, sys.getrecursionlimit())
            sys.setrecursionlimit(max(_DEEPEST_EXPRESSION, sys.getrecursionlimit()))
            check_variables(spec, self.environment.env)
            axes = [
                cutting.continuous_axis(spec, v)
                for v in spec.variables
                if v.name in spec.continuous
            ]
            cutting.check_size(axes, n_actions)
            try:
                search, axes = self._trace(axes)
                narrow = {
                    axis.variable.name: self._narrow_types(search, at, axis.variable)
                    for at, axis in enumerate(axes)
                }
                axes = [cutting.with_cuts(spec, axis, narrow[axis.variable.name]) for axis in axes]
                self._states = states = ByCells((*self._finite_axes(search), *axes))
                cutting.check_size(list(states.axes), n_actions)
                cover = Cover(states, self._forms)
                self._starts = self._start_cells(cover, search)
                has_signals = spec.signals is not None
                boxes = cover.boxes(
                    search.branches, n_actions, ends=not self._written, signals=has_signals
                )
            except CannotFollow as error:
                hint = (
                    "" if self._written else " Give the dynamics as a function: `step: module:fn`."
                )
                raise ModelError(f"{error}{hint}") from None
            except Untraceable as stop:
                raise ModelError(f"`step` cannot be followed: {stop.reason}.") from None
            labels = cutting.label_cells(spec, states.axes, narrow)
        self._read = states.reader(self.environment.env.unwrapped, None, None)
        assumptions = self._assumptions(search) if self.is_traced else None
        return Draft(boxes, states, labels, {}, spec.signals, assumptions=assumptions)

    def read_state(self, observation: object) -> int:
        """Find the cell that the live simulator is in."""
        return self._read(observation)

    def starts(self, tie: TableTie) -> tuple[Ints, bool]:
        """Return the cells that `initial` or `reset` gives."""
        return self._starts, not self._starts_are_sampled

    def _assumptions(self, search: VariantSearch) -> Assumptions:
        self.environment.env.reset(seed=0)
        camera = self._tracer.camera
        real, visits = camera.take(self._root), [(None, each) for each in search.variants()]
        changed = frozenset[str]().union(*(differences(real, each) for each in search.left_behind))
        return Assumptions(camera, real, visits, [], changed, InertSymbolicCopy)

    def _narrow_types(self, search: VariantSearch, at: int, variable: Variable) -> set[type]:
        """Return the types, other than doubles, in which the simulator keeps a variable."""
        env = self.environment.env
        kinds = {
            type(branch.successors[at].example)
            for branch in (*search.starts, *every_branch(search.branches))
        }
        kinds.add(type(variable.read(env.unwrapped, env.reset(seed=0)[0])))
        return kinds & {np.float16, np.float32}

    def _trace(self, axes: list[Axis]) -> tuple[VariantSearch, list[Axis]]:
        settings = Settings(has_stand_ins=True)
        while True:
            search, settings = retrying(partial(self._search, axes=axes), settings)
            if (turning := self._with_turns(search, axes)) == axes:
                self._tracer.surroundings.check(thoroughly=True)
                return search, axes
            axes = turning

    def _search(self, settings: Settings, axes: list[Axis]) -> VariantSearch:
        spec, env = self.spec, self.environment.env
        self._tracer = tracer = GridTracer(
            self._root, settings, Constants(()), spec.ignored, self._skipped
        )
        finite = [self._traced(v) for v in spec.variables if v.name not in spec.continuous]
        traced = [axis._replace(variable=self._traced(axis.variable)) for axis in axes]
        tracer.watch_over(traced, finite, self._forms)
        step = partial(stepping, self.environment, spec.signals)
        search = VariantSearch(tracer, step, self.environment.n_actions)
        if not self._starts_are_sampled and self._written is None:
            env.reset(seed=0)
            snapshots, done = [tracer.camera.take(self._root)], 0
            while snapshots:  # A reset may keep something of the last episode.
                for snapshot in snapshots:
                    if not self._follow_reset(search, snapshot):
                        return self._search(settings, axes)
                search.run()
                snapshots, done = list(search.left_behind)[done:], len(search.left_behind)
            return search
        self._starts_are_sampled = True
        for seed in range(_SAMPLED_RESETS):
            observation = env.reset(seed=seed)[0]
            if self._written is not None:
                values = {v.name: v.read(env.unwrapped, observation) for v in spec.variables}
                self._written.values = {
                    n: float(v) if n in spec.continuous else v for n, v in values.items()
                }
            search.start(tracer.camera.take(self._root), lambda env: (False, 0.0))
        search.run()
        return search

    def _follow_reset(self, search: VariantSearch, snapshot: Any) -> bool:
        try:
            search.start(snapshot, lambda env: (not env.reset(), 0.0))
        except CannotFollow as error:
            if self.spec.initial_ranges is None:
                raise ModelError(
                    f"{error} Give a range for each variable under `initial`."
                ) from None
            self._starts_are_sampled = True
        return not self._starts_are_sampled

    def _traced(self, variable: Variable) -> Variable:
        if self._written is None:
            return variable
        return Variable(variable.name, False, ((True, "values"), (False, variable.name)))

    def _bounds(self, branch: Branch, periods: list[float]) -> list[Interval]:
        known = self._tracer.enclosure(branch.conditions)
        assert known is not None
        return list(map(known.bounds, branch.successors, periods))

    def _with_turns(self, search: VariantSearch, axes: list[Axis]) -> list[Axis]:
        """Let a wrapped variable be many turns on, unless the simulator wraps it itself."""
        steps = every_branch(search.branches)
        axes = list(axes)
        for branch in [*search.starts, *steps] if any(axis.period for axis in axes) else ():
            for at, (low, high) in enumerate(self._bounds(branch, [0.0] * len(axes))):
                if axes[at].period and not axes[at].edges[0] <= low <= high < axes[at].edges[-1]:
                    axes[at] = axes[at]._replace(turns=limits.GRID_TURNS)
        return axes

    def _finite_axes(self, search: VariantSearch) -> list[Axis]:
        steps = every_branch(search.branches)
        keys = {*search.branches, *(branch.key for branch in steps)}
        finite = (v for v in self.spec.variables if v.name not in self.spec.continuous)
        return [
            Axis(variable, values=tuple(sorted({key[at] for key in keys}, key=_in_order)))
            for at, variable in enumerate(finite)
        ]

    def _start_cells(self, cover: Cover, search: VariantSearch) -> Ints:
        axes, given = [axis for axis in self._states.axes if axis.edges], self.spec.initial_ranges
        is_start = np.zeros(np.prod(self._states.shape), bool)
        for branch in search.starts:
            if given is None:
                bounds = self._bounds(branch, [axis.period for axis in axes])
            else:
                bounds = [tuple(np.array(given[axis.variable.name])) for axis in axes]
            if isinstance(cells := cover.cells_in(branch.key, bounds), str):
                raise ModelError(f"an episode can start outside the range of `{cells}`. Widen it.")
            is_start[cells] = True
        # `initial` says nothing of what else a reset sets.
        self._starts_are_sampled &= not (given and self._written and axes == [*self._states.axes])
        return np.flatnonzero(is_start)


def _in_order(value: Any) -> tuple[bool, object]:
    return (False, value) if isinstance(value, int | float) else (True, str(value))
