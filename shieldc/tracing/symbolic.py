"""Trace a step or a reset from all values of the variables at once, into a program's branches."""

import operator
import sys
import warnings
from collections.abc import Callable, Collection, Sequence
from functools import partial
from math import nan
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from shieldc.interpret import Enclosure, Forms, find_witness
from shieldc.program import (
    Branch,
    Condition,
    Conditions,
    Constant,
    Equation,
    Input,
    Key,
    Value,
    constant,
    distributions,
    equation,
    in_order,
)
from shieldc.program.primitives import Interval, Number, comparisons, is_float
from shieldc.tracing.checking import Rerun, TracerFault, is_inconclusive
from shieldc.tracing.heap.constants import Constants
from shieldc.tracing.heap.copies import Copy
from shieldc.tracing.heap.hiding import NUMBERS
from shieldc.tracing.heap.root import Root
from shieldc.tracing.heap.settings import Retry, Settings
from shieldc.tracing.heap.snapshots import Snapshot
from shieldc.tracing.heap.symbols import Symbol, SymbolicCopy, SymbolicSnapshotter, put, symbols_in
from shieldc.tracing.paths.handlers import Caught
from shieldc.tracing.paths.stops import is_users, noted
from shieldc.tracing.paths.symbolic import Enclosures, SymbolicPath
from shieldc.tracing.survey import Survey
from shieldc.tracing.tracer import Method, Tracer, cannot_follow
from shieldc.tracing.values.arrays import settled
from shieldc.tracing.values.numbers import Traced, value_of
from shieldc_runtime import ModelError
from shieldc_runtime.core.states import Variable, plain_key

# Of an environment: runs its step or its reset, and returns whether it terminated, and its signal.
Call = Callable[[Any], tuple[bool, float]]

_FEW_CONSTANTS = 2  # for each variable
_BOXES = 6  # around a witness, of which the first is the point itself


class Quantity(NamedTuple):
    """A variable that is a number to compute with, and its range."""

    variable: Variable
    low: float
    high: float
    period: float = 0.0
    turns: int = 0


class _Ending(NamedTuple):
    """How a run leaves the simulator."""

    numbers: list[Number]  # of the quantities
    key: Key
    terminated: bool
    signal: float


class SymbolicTracer(Tracer):
    """Gives the simulator a traced number for each quantity. The other variables make up a key."""

    snapshotter: SymbolicSnapshotter
    snapshotter_type, copy_type, is_symbolic = SymbolicSnapshotter, SymbolicCopy, True

    def __init__(
        self,
        root: Root,
        settings: Settings,
        ignored: frozenset[str],
        skipped: Collection[int],
        quantities: Sequence[Quantity],
        finite: Sequence[Variable],
    ) -> None:
        super().__init__(Survey(root, (), ignored, skipped), settings, Constants(()))
        self.quantities, self.finite, self.forms = quantities, finite, Forms()
        self.names: dict[Value, str] | None = None  # if wanted: those of the simulator's locals
        self._enclosures = Enclosures(self.forms)
        self._constants: list[list[int]] = [[] for _ in quantities]

    def branches(
        self, snapshot: Snapshot, key: Key | None, call: Call
    ) -> list[tuple[Branch, Snapshot | None]]:
        """Trace a step from a snapshot with this key, or with none a reset.

        With each branch comes how it leaves the simulator, unless it raises.
        """
        method: Method = "reset" if key is None else "step"
        path = SymbolicPath(self._rules, self._enclosures, _given_in(snapshot))

        def run(copy: Copy) -> tuple[Branch, Snapshot | None]:
            caught: list[Caught] = []
            try:
                ending = self._noting_errors(partial(self._run, call, copy), caught)
            except Exception as error:
                if not self._is_its_own(error, path, snapshot, call, caught):
                    raise
                unknown = tuple(constant(nan) for _ in self.quantities)
                forks = tuple(path.forks)
                return Branch(
                    path.conditions, unknown, key or (), error=repr(error), forks=forks
                ), None
            successors, after = tuple(map(value_of, ending.numbers)), self._left(copy.root, ending)
            carried = tuple(self.snapshotter.carried)
            branch = Branch(
                path.conditions, successors, *ending[1:], carried, forks=tuple(path.forks)
            )
            _refuse_unbounded(branch, method)
            self._check_branch(branch, path, snapshot, method, call, caught)
            return branch, after

        runs = self.watched(partial(self._follow, path, snapshot, method, run, None))
        return [result for _, result in runs]

    def _run(self, call: Call, copy: Copy) -> _Ending:
        if self.names is not None:
            sys.setprofile(self._note_names)
        try:
            terminated, signal = call(copy.root.env)
        finally:
            if self.names is not None:
                sys.setprofile(None)
        simulator, key = copy.root.env.unwrapped, []
        for variable in self.finite:
            value = settled(held := variable.read(simulator, None))
            if type(held) is Traced:
                put(simulator, variable.path, value)
            if isinstance(plain := plain_key(value), tuple | bytes):
                raise ModelError(f"`{variable.name}` is {value!r}. Name each part of it.")
            key.append(plain)
        numbers = [each.variable.read(simulator, None) for each in self.quantities]
        for (variable, *_), number in zip(self.quantities, numbers, strict=True):
            if number.__class__ not in NUMBERS and number.__class__ is not bool:
                raise ModelError(
                    f"`{variable.name}` is a {number.__class__.__name__}, not a number."
                )
        return _Ending(numbers, tuple(key), terminated, signal)

    def _note_names(self, frame: FrameType, event: str, argument: object) -> None:
        if event == "return" and is_users(frame.f_code.co_filename) and self.names is not None:
            for name, number in frame.f_locals.items():
                if type(number) is Traced:
                    self.names.setdefault(number.value, name)

    def _left(self, root: Root, ending: _Ending) -> Snapshot:
        """Put a symbol in the place of each quantity, and take a snapshot."""
        replaced: list[object] = []
        for at, (quantity, number) in enumerate(zip(self.quantities, ending.numbers, strict=True)):
            symbol = self._symbol(quantity, value_of(number), self._constants[at])
            try:
                put(root.env.unwrapped, quantity.variable.path, symbol, replaced)
            except AttributeError:
                raise ModelError(
                    f"`{symbol.name}` cannot be set. Name the attribute that stores it."
                ) from None
        return self.snapshotter.take_symbolic(root, replaced)

    @staticmethod
    def _symbol(quantity: Quantity, value: Value, constants: list[int]) -> Symbol:
        variable, low, high, period, turns = quantity
        kind, only = int if value.kind is bool else value.kind, None
        if not is_float(kind) and (turns or np.floor(high) < low):
            kind = float
        # A simulator that stops a variable with `v = 0` has an `int` in that one cell alone.
        if kind is int and type(value) is Constant and np.isfinite(high - low):
            constants += [value.number] if value.number not in constants else []
            is_few = constants.index(value.number) < _FEW_CONSTANTS
            only = value.number if is_few and low <= value.number <= high else None
        values = distributions.anything(not is_float(kind), low, high)
        return Symbol("variable", variable.name, kind, values, "", period, turns, only)

    def _is_its_own(
        self,
        error: Exception,
        path: SymbolicPath,
        snapshot: Snapshot,
        call: Call,
        caught: list[Caught],
    ) -> bool:
        """Tell whether the simulator itself raises an error in some states, as `assert` does."""
        if not path.forks or noted.stop is not None or isinstance(error, ModelError | Retry):
            return False
        witness = find_witness(path.conditions, _inputs_of(path.conditions), path.enclosure)
        if witness is None:
            return isinstance(error, AssertionError | ArithmeticError | LookupError | ValueError)
        rerun = self._rerun(path, snapshot, call, witness, caught)
        return type(rerun.error) is type(error) and "read-only" not in str(error)

    def _rerun(
        self,
        path: SymbolicPath,
        snapshot: Snapshot,
        call: Call,
        witness: dict[Input, Number],
        caught: list[Caught],
    ) -> Rerun[_Ending]:
        def number_of(given: Input) -> Number:
            values = given.distribution
            return witness.get(given, given.kind(values.ordinary(values.first, values.last)))

        def run() -> _Ending:
            with warnings.catch_warnings(action="ignore"):
                return self._run(call, SymbolicCopy(snapshot, self.snapshotter))

        return self._checker.rerun(path, number_of, run, caught)

    def _check_branch(
        self,
        branch: Branch,
        path: SymbolicPath,
        snapshot: Snapshot,
        method: Method,
        call: Call,
        caught: list[Caught],
    ) -> None:
        """Raise unless real numbers that take a branch lead to where its bounds say."""
        tests = [(test.pattern, truth) for test, truth in branch.conditions]
        pattern = *tests, *(value.pattern for value in branch.successors), branch.terminated
        if noted.stop is not None or not self._checker.is_due(pattern, caught):
            return
        inputs = {each: None for value in branch.results for each in value.inputs}
        witness = find_witness(branch.conditions, inputs, path.enclosure)
        if witness is None:
            self._checker.cannot_rerun(caught)
            return
        real, error = self._rerun(path, snapshot, call, witness, caught)
        if is_inconclusive(error):
            return
        given = ", ".join(f"{each.name}={number}" for each, number in witness.items())
        traced = branch.key, branch.terminated, branch.signal
        if real is None or real[1:] != traced:
            raise TracerFault(method, f"from {given} it gives {error or real!r}, not {traced}")
        periods = [each.period for each in self.quantities]
        for enclosure in (path.enclosure, self._around(witness, branch.conditions)):
            bounds = None if enclosure is None else enclosure.all_bounds(branch.successors, periods)
            for at, (quantity, number) in enumerate(
                zip(self.quantities, real.numbers, strict=True)
            ):
                if bounds is None or not _holds(bounds[at], float(number), quantity.period):
                    name = quantity.variable.name
                    raise TracerFault(
                        method, f"from {given}, {name} is {number}, outside its bounds"
                    )

    def _around(self, witness: dict[Input, Number], conditions: Conditions) -> Enclosure | None:
        """Return what is known in some boxes with the witness in a corner, if all hold it."""
        random, given = np.random.default_rng(0), dict[Value, Interval]()
        for each, number in witness.items():
            is_dense = is_float(each.kind) and each.distribution.is_dense
            reach = random.choice([-1, 1], _BOXES) * (
                1e-2 * (1e-2 + abs(number)) if is_dense else 1
            )
            other = float(number) + np.where(np.arange(_BOXES), reach, 0)
            given[each] = np.minimum(other, float(number)), np.maximum(other, float(number))
        enclosure: Enclosure | None = Enclosure(self.forms, given, np.arange(_BOXES))
        for condition in conditions:
            enclosure = enclosure and enclosure.assuming(condition)
        is_in_all = enclosure and enclosure.cells.size == _BOXES and enclosure.possible.all()
        return enclosure if is_in_all else None


def _given_in(snapshot: Snapshot) -> Conditions:
    """Return the conditions under which a snapshot's symbols can be as they are."""
    fixed = (symbol for symbol in symbols_in(snapshot) if symbol.only is not None)
    tests = (equation(comparisons.EQUAL, operator.eq, s.input, constant(s.only)) for s in fixed)
    return tuple(Condition(test, True) for test in tests)


def _inputs_of(conditions: Conditions) -> dict[Input, None]:
    return {each: None for condition in conditions for each in condition.test.inputs}


def _holds(bounds: Interval, number: float, period: float) -> bool:
    low, high = bounds
    if period:  # The bounds may be of the number less whole periods.
        rounding = 1e-10 * (abs(number) + period)
        number = number - np.floor((number + rounding - low) / period) * period
        low, high = low - 2 * rounding, high + 2 * rounding
    return bool(np.all(np.isnan(low) | np.isinf(high - low) | ((low <= number) & (number <= high))))


def _refuse_unbounded(branch: Branch, method: Method) -> None:
    for value in in_order(branch.sliced().results):
        if type(value) is Equation and value.primitive.enclose is None:
            reason = f"it uses `{value.primitive.name}`, which shieldc cannot bound"
            raise cannot_follow(method, value.place, reason)
