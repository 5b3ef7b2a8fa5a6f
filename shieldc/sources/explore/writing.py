"""Write the machine's code for a simulator, a path at a time, and check each on real numbers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from shieldc.interpret.compiled import Arrives, Assembler, CannotCompile, Machine, kernel
from shieldc.interpret.splitting import Range
from shieldc.program import Input, equation
from shieldc.program.primitives import Number, is_float, unbounded
from shieldc.sources.explore import keys
from shieldc.sources.explore.changes import Changes
from shieldc.sources.explore.expansion import Expander
from shieldc.sources.explore.keys import Layout
from shieldc.tracing import Root, Snapshot, Split, StepTracer, Traced, TracedPath, World, value_of
from shieldc_runtime.core.states import plain_key

_MAX_WORLDS = 16


class Tag(NamedTuple):
    """What tells outcomes with one target apart."""

    terminated: bool
    signal: float


class _Step(NamedTuple):
    """What a step has given, traced or not."""

    layout: Layout
    key: list[Any]
    labels: frozenset[str]  # that functions give
    tag: Tag
    arrives: Arrives


@dataclass(eq=False)
class _Frame:
    """A frame, and where its code is."""

    snapshot: Snapshot
    inputs: list[Input]
    address: int = 0
    worlds: list[World] = field(default_factory=list)


class _Context(NamedTuple):
    frame: _Frame
    world: World
    action: int


class CodeWriter:
    """Turns the paths of one simulator into code, and words back into snapshots."""

    def __init__(self, expander: Expander, tracer: StepTracer, machine: Machine) -> None:
        self._expander, self._tracer, self._machine = expander, tracer, machine
        self._assembler, self._framing = Assembler(machine), tracer.framing
        self._frames: dict[Snapshot, _Frame] = {}
        self._by_address: dict[int, _Frame] = {}
        self.layouts: dict[int, Layout] = {}  # by the first word of their records
        self.tags: dict[Tag, int] = {Tag(False, 0.0): 0}
        self.label_sets: dict[frozenset[str], int] = {}
        self.changes = Changes()
        self.n_paths = 0
        self._fractions: set[float] = set()
        self._as_in_a_key = partial(_as_in_a_key, self._fractions)

    @property
    def n_fractions(self) -> int:
        """How many numbers that are not whole have been in a key."""
        return len(self._fractions)

    def start(self, key: object, labels: frozenset[str], snapshot: Snapshot) -> list[int]:
        """Return the instruction that adds a variant which a reset has given."""
        step = _Step(*keys.flattened(key), labels, Tag(False, 0.0), Arrives.LIVE)
        self.changes.note_start(split := self._framing.split(snapshot))
        return self._arrival(step, split)[0]

    def write_path(self, before: Snapshot) -> None:
        """Add the path that the machine lacks. It is running the variant `before`."""
        assembler, tracer = self._assembler, self._tracer
        assembler.open_branch()
        context = assembler.context
        assert isinstance(context, _Context)
        frame, step = context.frame, partial(self._step, context.action)
        path = tracer.trace(frame.snapshot, frame.inputs, assembler, context.world, step)
        self.n_paths += 1
        if path.result is None:
            assembler.end_path()
            return
        if path.result.arrives == Arrives.LIVE:
            self._expander.check_ranges(tracer.snapshotter)
        arrival, key, numbers = self._arrival(path.result, path.after)
        self._check(before, context.action, path, key, numbers)
        self.changes.note_step(frame.snapshot, frame.inputs, path.after)
        assembler.end_path(arrival)

    def busiest(self) -> str:
        """Say where most paths have parted, as the end of a sentence."""
        ((place, _),) = self._assembler.sides_at.most_common(1)
        if place:
            return f": most part at {place}"
        first, *others = self._frames
        names = Counter(name for other in others[:50] for name in first.differences(other))
        return "".join(f": `{name}` takes many values" for name, _ in names.most_common(1))

    def snapshot_of(self, words: Sequence[int]) -> Snapshot:
        """Return the variant that begins with these words: the address of a frame, and numbers."""
        frame = self._by_address[words[0]]
        kinds = (each.kind for each in frame.inputs)
        return self._framing.filled(
            frame.snapshot, map(self._machine.words.value_of, words[1:], kinds)
        )

    def size_of(self, address: int) -> int:
        """Return how many words a variant of this frame has."""
        return 1 + len(self._by_address[address].inputs)

    def _step(self, action: int, root: Root) -> _Step | None:
        expander, reader = self._expander, self._expander.reader
        if expander.moves.is_game and action not in expander.moves.legal(root.env):
            return None
        observation, reward, terminated, truncated, info = expander.moves.make(root.env, action)
        tag = Tag(bool(terminated), reader.signal(reward, info))
        arrives = expander.arrives(tag.terminated, truncated)
        key = keys.flattened(reader.key(root, observation))
        return _Step(*key, reader.labels_from_functions(root, observation), tag, arrives)

    def _arrival(self, step: _Step, after: Split) -> tuple[list[int], list[int], list[int]]:
        """Return an outcome's instruction, and the registers of its key and of its numbers."""
        machine, assembler = self._machine, self._assembler
        kind = machine.kind_of_record(step.layout)
        self.layouts[kind] = step.layout
        key, numbers, variant = list(map(self._part_of_a_key, step.key)), [], []
        if step.arrives != Arrives.AT_AN_END:
            numbers = [assembler.register_of(value_of(number)) for number in after.numbers]
            variant = [machine.constant(self._frame_of(after).address), *numbers]
        tag = self.tags.setdefault(step.tag, len(self.tags))
        if tag >= kernel.MAX_TAGS:
            raise CannotCompile("its labels read too many different rewards")
        labels = self.label_sets.setdefault(step.labels, len(self.label_sets))
        whole_key = [machine.constant(kind), *key]
        return assembler.arrival(tag, labels, step.arrives, whole_key, variant), key, numbers

    def _part_of_a_key(self, part: Any) -> int:
        if type(part) is not Traced:
            return self._machine.constant(self._machine.words.word_of(part))
        register = self._assembler.register_of(part.value)
        if not is_float(part.value.kind):
            return register
        plain = equation(unbounded(plain_key), self._as_in_a_key, part.value, kind=object)
        return self._assembler.register_of(plain)

    def _frame_of(self, split: Split) -> _Frame:
        frame = self._frames.get(split.frame)
        if frame is None:
            frame = self._frames[split.frame] = _Frame(split.frame, StepTracer.inputs_of(split))
            self._add_world(frame, None, {})
        return frame

    def _add_world(self, frame: _Frame, after: int | None, ranges: dict[Input, Range]) -> None:
        """Add code for a frame with its hidden numbers in some ranges. All must give the same."""
        if len(frame.worlds) == _MAX_WORLDS:
            raise CannotCompile("it tests its hidden numbers in many ways")
        world = World(ranges, lambda others: self._add_world(frame, address, others))
        frame.worlds.append(world)
        contexts = [_Context(frame, world, action) for action in range(self._machine.n_actions)]
        address = self._assembler.add_frame(frame.inputs, contexts, after)
        if after is None:
            frame.address, self._by_address[address] = address, frame

    def _check(
        self,
        before: Snapshot,
        action: int,
        path: TracedPath[Any],
        key: list[int],
        numbers: list[int],
    ) -> None:
        """Raise unless the machine has computed what the simulator does with real numbers."""
        value_of_word = self._machine.words.value_of
        words = self._assembler.words_in([*key, *numbers])
        traced, values = path.result, list(map(value_of_word, words[: len(key)]))
        real, after = self._tracer.rerun(before, path, partial(self._step, action))
        is_same = (
            real is not None
            and (real.layout, real.labels, real.tag) == (traced.layout, traced.labels, traced.tag)
            and ascii(real.key) == ascii(values)
        )
        if is_same and traced.arrives != Arrives.AT_AN_END:
            kinds = (number.__class__ for number in path.after.numbers)
            found = map(value_of_word, words[len(key) :], kinds)
            is_same = self._framing.filled(path.after.frame, found).covers(after)
        if not is_same:
            raise CannotCompile("its traced step differs from a real one")


def _as_in_a_key(fractions: set[float], number: Number) -> object:
    if type(plain := plain_key(number)) is float:
        fractions.add(plain)
    return plain
