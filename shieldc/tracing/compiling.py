"""Trace a step for all states of one frame at once, along the path that one of them takes."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from inspect import getattr_static, isfunction
from typing import Generic, NamedTuple, TypeVar

from shieldc.interpret.compiled import LARGEST, Assembler, CannotCompile
from shieldc.program import Input, distributions, input_of
from shieldc.program.primitives import Number, is_float, is_truth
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
from shieldc.tracing.paths.stops import as_a_run, noted
from shieldc.tracing.slicing import Slicing
from shieldc.tracing.tabling import Tabling
from shieldc.tracing.tracer import Tracer
from shieldc.tracing.values.numbers import Traced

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
        hidden = {name.partition(".")[0] for name in self.settings.unknown}
        slotted = (names & (self.read | survey.edited)) - self.settings.unknown.keys()
        self.framing = Framing(frozenset(slotted), keeps_truths=self._rules.tests_identity)
        identities = Identities(survey, survey.step)
        self.objection, self._tabling = identities.objection(), None
        if not identities.matches_collections():
            self._tabling = Tabling(survey, self._plain.constants, names | hidden)
        self._unneeded = self._unneeded_methods(
            reads_observation=reads_observation, info_keys=info_keys
        )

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
            self.snapshotter.originals = (
                self._tabling.put(traced, frame, undo) if self._tabling else {}
            )
            for name in self._unneeded:
                _skip(undo, type(traced.root.env.unwrapped), name)
            result, after = as_a_run(partial(self._step, traced, step, caught))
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
        result, error = self.survey.generators.audit(partial(as_a_run, rerun))
        if result is None:
            raise CannotCompile(f"on real numbers it raises {error!r}")
        return result

    def follow_reset(
        self, frames: Iterable[tuple[Snapshot, Sequence[Number]]], reset: Callable[[Root], T]
    ) -> list[tuple[float, tuple[T, Snapshot]]]:
        """Follow `reset` from all states of each frame at once. It must need no traced number."""
        if objection := Identities(self.survey, self.survey.both).objection():
            raise CannotCompile(objection)

        def run(traced: Copy) -> tuple[T, Snapshot]:
            return reset(traced.root), self._plain.take(traced.root)

        snapshots = (self.framing.filled(*each) for each in frames)
        return [start for snapshot in snapshots for start in self.follow(snapshot, "reset", run)]

    def _step(
        self, traced: Copy, step: Callable[[Root], T], caught: list[Caught]
    ) -> tuple[T, Snapshot]:
        result = self._noting_errors(partial(step, traced.root), caught)
        self.snapshotter.spans = []
        return result, self.snapshotter.take(traced.root)

    def _unneeded_methods(
        self, *, reads_observation: bool, info_keys: Collection[str]
    ) -> list[str]:
        code, (simulator, *wrappers) = self.survey.code, self.survey.layers
        step, has_source = (
            code.trees.get(type(simulator).step),
            len(code.trees) == len(code.functions),
        )
        if step is None or wrappers or not has_source or self._rules.has_handlers:
            return []
        names = Slicing(code, step, reads_observation, info_keys).unneeded_methods()
        return [name for name in sorted(names) if isfunction(getattr(type(simulator), name, None))]


def _skip(undo: ExitStack, simulator: type, name: str) -> None:
    """Have a method give what stops the run if it is looked at after all."""
    skipped = MethodSwitch(getattr_static(simulator, name), lambda *_, **__: Log(name, None))
    swaps.swap(undo, simulator, name, skipped)
