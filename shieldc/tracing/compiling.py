"""Trace a step for all states of one frame at once, along the path that one of them takes."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from enum import EnumType
from functools import partial
from inspect import getattr_static, isfunction
from typing import Generic, NamedTuple, TypeVar

from shieldc.interpret.compiled import LARGEST, Assembler, CannotCompile
from shieldc.program import Input, distributions, input_of
from shieldc.program.primitives import Number, is_float, is_truth
from shieldc.tracing.heap.constants import is_plain_data, is_read_only
from shieldc.tracing.heap.copies import Copy
from shieldc.tracing.heap.frames import FrameCopy, FrameSnapshotter, Framing, Split
from shieldc.tracing.heap.hiding import COLLECTIONS, Hidden, Log
from shieldc.tracing.heap.root import Root
from shieldc.tracing.heap.snapshots import Snapshot
from shieldc.tracing.identities import Identities
from shieldc.tracing.patches import swaps
from shieldc.tracing.patches.swaps import MethodSwitch
from shieldc.tracing.paths.guided import GuidedRun, World
from shieldc.tracing.paths.handlers import Caught
from shieldc.tracing.paths.run import running
from shieldc.tracing.paths.scripted import ScriptedRun
from shieldc.tracing.paths.stops import is_users, noted
from shieldc.tracing.slicing import Slicing
from shieldc.tracing.tracer import Tracer
from shieldc.tracing.values.numbers import Traced
from shieldc.tracing.values.tables import Table, is_worth_a_table, table_of

T = TypeVar("T")


class TracedPath(NamedTuple, Generic[T]):
    """How a traced step has ended."""

    result: T
    after: Split
    run: GuidedRun
    caught: list[Caught]


class StepTracer(Tracer):
    """Gives the simulator a traced number for each slot of a frame, and tables for constants."""

    snapshotter: FrameSnapshotter
    snapshotter_type, copy_type, is_symbolic = FrameSnapshotter, FrameCopy, True

    def __init__(
        self,
        replaying: Tracer,
        varying: Iterable[str],
        *,
        reads_observation: bool,
        info_keys: Collection[str],
    ) -> None:
        """Take over what another tracer has learnt. `varying` names more that may change."""
        survey, self._plain = replaying.survey, replaying.snapshotter
        super().__init__(
            survey, replace(replaying.settings, has_stand_ins=True), self._plain.constants
        )
        names = {name.partition(".")[0] for name in (*varying, *survey.edited)}
        self._changing = names | {name.partition(".")[0] for name in self.settings.unknown}
        names = (names & (self.read | survey.edited)) - self.settings.unknown.keys()
        self.framing = Framing(frozenset(names), keeps_truths=self._rules.tests_identity)
        self._tables: dict[Hashable, tuple[object, Table | None]] = {}
        identities = Identities(survey)
        self.objection = identities.objection()
        self._has_tables = not identities.matches_collections()
        self._shared = self._shared_tables()
        self._unneeded = set[str]()
        code, step = survey.code, survey.code.trees.get(type(survey.layers[0]).step)
        is_plain = len(survey.layers) == 1 and len(code.trees) == len(code.functions)
        if step is not None and is_plain and not self._rules.has_handlers:
            self._unneeded = Slicing(code, step, reads_observation, info_keys).unneeded_methods()

    def check_shared(self, *, thoroughly: bool = True) -> None:
        """Do as any tracer does. A traced number that was left in a global reads as zero."""
        with running(ScriptedRun(self._rules, (), lambda given: given.kind(0))):
            super().check_shared(thoroughly=thoroughly)

    @staticmethod
    def inputs_of(split: Split) -> list[Input]:
        """Return an input for each slot of a frame."""
        inputs = []
        for at, (number, name) in enumerate(zip(split.numbers, split.names, strict=True)):
            kind = number.__class__
            span = () if is_float(kind) else (0, 1) if is_truth(kind) else (-LARGEST, LARGEST)
            values = distributions.anything(not is_float(kind), *span)
            inputs.append(input_of("variable", f"{name}#{at}", kind, values, name))
        return inputs

    def trace(
        self,
        frame: Snapshot,
        inputs: Sequence[Input],
        assembler: Assembler,
        world: World,
        step: Callable[[Root], T],
    ) -> TracedPath[T]:
        """Call `step` on a copy, and take a snapshot. Hidden numbers note their `spans` in that."""
        run, caught = GuidedRun(self._rules, assembler, world), list[Caught]()
        noted.stop = None
        with self.survey.generators.noticing(), running(run), ExitStack() as undo:
            traced = FrameCopy(self.framing.filled(frame, map(Traced, inputs)), self.snapshotter)
            self._guard(traced.classes)
            self._put_tables(traced, frame, undo)
            simulator = type(traced.root.env.unwrapped)
            for name in (
                each for each in self._unneeded if isfunction(getattr(simulator, each, None))
            ):
                skipped = MethodSwitch(getattr_static(simulator, name), _skipped(name))
                swaps.swap(undo, simulator, name, skipped)
            result, after = follow_all(partial(self._step, traced, step, caught))
        if noted.stop is not None:
            raise noted.stop
        return TracedPath(result, self.framing.split(after), run, caught)

    def rerun(
        self, before: Snapshot, path: TracedPath[object], step: Callable[[Root], T]
    ) -> tuple[T, Snapshot]:
        """Call `step` on the plain numbers of the state that a traced run has followed."""

        def run() -> tuple[T, Snapshot]:
            root = Copy(before, self._plain).root
            return step(root), self._plain.take(root)

        self.check_shared(thoroughly=False)
        if any(type(leaf) is Hidden and leaf.kind in COLLECTIONS for leaf in before.leaves):
            self._checker.cannot_rerun(path.caught)
        rerun = partial(self._checker.rerun, path.run, path.run.witness, run, path.caught)
        result, error = self.survey.generators.audit(partial(follow_all, rerun))
        if result is None:
            raise CannotCompile(f"on real numbers it raises {error!r}")
        return result

    def follow_reset(
        self, frame: Snapshot, numbers: Sequence[Number], reset: Callable[[Root], T]
    ) -> list[tuple[float, tuple[T, Snapshot]]]:
        """Follow `reset` from all states of a frame at once. It must need no traced number."""

        def run(traced: Copy) -> tuple[T, Snapshot]:
            return reset(traced.root), self._plain.take(traced.root)

        return self.follow(self.framing.filled(frame, numbers), "reset", run)

    def _step(
        self, traced: Copy, step: Callable[[Root], T], caught: list[Caught]
    ) -> tuple[T, Snapshot]:
        result = self._noting_errors(partial(step, traced.root), caught)
        self.snapshotter.spans = []
        return result, self.snapshotter.take(traced.root)

    def _put_tables(self, traced: FrameCopy, frame: Snapshot, undo: ExitStack) -> None:
        self.snapshotter.originals = originals = {}
        for at, holder, name in traced.constants(self._is_changing):
            value = holder[name]
            is_shared = self.snapshotter.constants.number_of(value) is not None
            if (
                table := self._table(id(value) if is_shared else (frame, at), value, name)
            ) is not None:
                originals[id(table)], holder[name] = value, table
        for holder, name, value, table in self._shared:
            originals[id(table)] = value
            swaps.swap(undo, holder, name, table)

    def _is_changing(self, name: str) -> bool:
        return name in self._changing or name not in self.read

    def _table(self, identity: Hashable, value: object, name: str) -> Table | None:
        if not (self._has_tables and is_worth_a_table(value)):
            return None
        if identity not in self._tables:
            constants, table = self.snapshotter.constants, None
            if is_read_only(value) or is_plain_data(value):
                table = table_of(value if is_read_only(value) else constants.frozen(value, name))
            self._tables[identity] = value, table
        return self._tables[identity][1]

    def _shared_tables(self) -> list[tuple[object, str, object, Table]]:
        """List the globals and class attributes that get tables, each with its holder and name."""
        places = {
            (id(function.__globals__), name): (function.__globals__, function.__globals__[name])
            for function in self.survey.code.functions
            if is_users(function.__code__.co_filename)
            for name in self.survey.step.union("global_names") & function.__globals__.keys()
        }
        for kind in self.survey.classes:
            own = () if isinstance(kind, EnumType) else self.read & vars(kind).keys()
            places |= {(id(kind), name): (kind, vars(kind)[name]) for name in own}  # type: ignore[misc]
        found = ((holder, name, value) for (_, name), (holder, value) in places.items())
        tables = ((*each, self._table(id(each[2]), each[2], each[1])) for each in found)
        return [each for each in tables if each[3] is not None and each[1][:2] != "__"]  # type: ignore[misc]


def _skipped(name: str) -> object:
    """Return a method whose result stops the run if it is looked at after all."""
    return lambda *arguments, **options: Log(name, None)


def follow_all(run: Callable[[], T]) -> T:
    """Call a function. Frames outside one of this name are not the run's."""
    return run()
