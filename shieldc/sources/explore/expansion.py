"""Follow every action from one snapshot. This is what runs in the workers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import inf
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from shieldc.interpret.compiled import Arrives
from shieldc.program.primitives import Ends
from shieldc.simulator.reading import Arrival, StepReader
from shieldc.sources.explore.moves import Moves
from shieldc.tracing import Copy, Dependence, Retry, Snapshot, Snapshotter, Traced, Tracer, current
from shieldc_runtime.envs.gate import Step

T = TypeVar("T")

_ANY_VALUE = (-inf, inf)
_MAX_REMEMBERED = 50_000
_ILLEGAL: dict[Arrival, float] = {}


class Variant(NamedTuple):
    """One way in which the simulator can stand, among those that have the same key."""

    key: str
    snapshot: Snapshot
    identity: Snapshot  # the same, without the attributes that the spec ignores
    truncated: bool  # whether the simulator ended the episode on the way here


class Expansion(NamedTuple):
    """Where each action leads from one variant."""

    outcomes: list[dict[Arrival, float]]  # by action
    successors: list[Variant]
    changed: frozenset[str] = frozenset()  # the bare names that this step, or an earlier one, wrote


class Expander:
    """Turns snapshots into expansions."""

    def __init__(
        self, tracer: Tracer, reader: StepReader, moves: Moves, reads_observation: bool
    ) -> None:
        self.tracer, self.reader, self.moves = tracer, reader, moves
        self.reads_observation = reads_observation
        self._snapshotter = tracer.snapshotter
        self._ranges = {
            n: span for n, span in tracer.settings.unknown.items() if span != _ANY_VALUE
        }
        self._steps = [partial(self._step, action) for action in range(moves.size)]
        self._reruns = [partial(self._rerun, action) for action in range(moves.size)]
        self._make, self._is_game = moves.make, moves.is_game
        self._states: dict[Snapshot, tuple[Variant, frozenset[str]]] = {}
        self._changed, self._reported = set[str](), frozenset[str]()
        self._last: tuple[Snapshot | None, tuple[Variant, frozenset[str]] | None] = None, None

    def expand_all(self, snapshots: list[Snapshot]) -> tuple[list[Expansion], Exception | None]:
        """Expand snapshots in order, up to the first error, which is returned too."""
        expansions: list[Expansion] = []

        def work() -> None:
            expansions.clear()
            for snapshot in snapshots:
                expansions.append(self._expand(snapshot))

        try:
            self.tracer.watched(work)
        except Exception as error:
            return expansions, error
        return expansions, None

    def expand_here(self, snapshots: list[Snapshot]) -> Iterator[Expansion]:
        """Yield the expansions of some snapshots, and then raise the first error, if any."""
        expansions, error = self.expand_all(snapshots)
        yield from expansions
        if error is not None:
            raise error

    def variant(
        self, copy: Copy, key: str, truncated: bool = False, snapshot: Snapshot | None = None
    ) -> Variant:
        """Read a copy back, and check that each hidden number is within its supposed range."""
        snapshotter, has_ranges = self._snapshotter, bool(self._ranges) and not truncated
        if has_ranges:
            snapshotter.spans = []
        snapshot = snapshot or copy.read()
        if has_ranges:
            self.check_ranges(snapshotter)
        return Variant(
            key, snapshot, self.identity(copy) if snapshotter.ignored else snapshot, truncated
        )

    def identity(self, copy: Copy) -> Snapshot:
        """Return a snapshot without the attributes that the spec ignores."""
        return self._snapshotter.take(copy.root, without=self._snapshotter.ignored)

    def check_ranges(self, snapshotter: Snapshotter) -> None:
        """Give up on the range of each hidden number that a snapshot has just found outside it."""
        spans, snapshotter.spans = snapshotter.spans or [], None
        for name, (low, high) in spans:
            least, most = self._ranges.get(name, _ANY_VALUE)
            if low < least or high > most:
                raise Retry(self.tracer.settings.revealing(frozenset([name])))

    def arrives(self, terminated: bool, truncated: Any) -> Arrives:
        """Tell what follows a step."""
        if terminated:
            return Arrives.AT_AN_END
        # Forking on a time limit pays only where it bounds a hidden number.
        if type(truncated) is Traced and not self._ranges:
            truncated = (
                all(each.role == "variable" for each in truncated.value.inputs) and truncated
            )
        if not truncated:
            return Arrives.LIVE
        return Arrives.AT_AN_END if self._is_game else Arrives.CUT_SHORT

    def snapshot_after(self, source: Snapshot, key: str, labels: frozenset[str]) -> Snapshot:
        """Return how the simulator stands once a step has given this state, or else `source`."""

        def if_there(copy: Copy, step: Step) -> Snapshot | None:
            return copy.read() if self.reader.state(copy.root, step[0]) == (key, labels) else None

        return next(filter(None, self.after_each_step(source, if_there)), source)

    def after_each_step(self, snapshot: Snapshot, then: Callable[[Copy, Step], T]) -> list[T]:
        """Call `then` after each way in which a step from a snapshot can go."""

        def run(action: int, copy: Copy) -> T:
            return then(copy, self._make(copy.root.env, action))

        with self.tracer.swapped():
            return [
                result
                for action in self._legal_in(snapshot)
                for _, result in self.tracer.follow(snapshot, "step", partial(run, action))
            ]

    def _legal_in(self, snapshot: Snapshot) -> Sequence[int]:
        if not self._is_game:
            return range(len(self._steps))
        runs = self.tracer.follow(snapshot, "step", lambda c: self.moves.legal(c.root.env))
        return runs[0][1]

    def _expand(self, snapshot: Snapshot) -> Expansion:
        outcomes, successors = [_ILLEGAL] * len(self._steps), dict[object, Variant]()
        for action in self._legal_in(snapshot):
            try:
                runs = self.tracer.follow(
                    snapshot, "step", self._steps[action], _arrival, self._reruns[action]
                )
            except Dependence as dependence:
                raise self._narrowed(snapshot, dependence.names) from None
            chances: dict[Arrival, float] = {}
            for chance, (arrival, variant) in runs:
                chances[arrival] = chances.get(arrival, 0.0) + chance
                if variant is not None:
                    successors.setdefault(
                        (id(variant.snapshot), variant.key, variant.truncated), variant
                    )
            outcomes[action] = chances
        if len(self._changed) > len(self._reported):
            self._reported = frozenset(self._changed)
        return Expansion(outcomes, list(successors.values()), self._reported)

    def _step(self, action: int, copy: Copy) -> tuple[Arrival, Variant | None]:
        arrival, variant = self._arrive(action, copy)
        copy.note_changes(self._changed, variant and variant.snapshot)
        return arrival, variant

    def _rerun(self, action: int, copy: Copy) -> Arrival:
        observation, reward, terminated, _, info = self._make(copy.root.env, action)
        signal = self.reader.signal(reward, info)
        return Arrival(*self.reader.state(copy.root, observation), bool(terminated), signal)

    def _arrive(self, action: int, copy: Copy) -> tuple[Arrival, Variant | None]:
        observation, reward, terminated, truncated, info = self._make(copy.root.env, action)
        terminated, path = bool(terminated), current()
        signal = self.reader.signal(reward, info)
        arrives = self.arrives(terminated, truncated)
        is_over, truncated = arrives is Arrives.AT_AN_END, arrives is Arrives.CUT_SHORT
        if self.reads_observation or is_over or path.draws or self._ranges:
            key, labels = self.reader.state(copy.root, observation)
            variant = None if is_over else self.variant(copy, key, truncated)
            return Arrival(key, labels, terminated, signal), variant
        variant, labels = self._remembered(copy)
        if truncated:
            variant = Variant(variant.key, variant.snapshot, variant.identity, True)
        return Arrival(variant.key, labels, False, signal), variant

    def _remembered(self, copy: Copy) -> tuple[Variant, frozenset[str]]:
        """Read the key and the labels just once for each snapshot, if they depend on it alone."""
        snapshotter, path = self._snapshotter, current()
        snapshotter.lost_something = False
        snapshot = copy.read()
        found = self._last[1] if snapshot is self._last[0] else self._states.get(snapshot)
        if found is None:
            settled = path.n_settled
            copy.touch()
            key, labels = self.reader.state(copy.root, None)
            found = self.variant(copy, key, snapshot=snapshot), labels
            if snapshotter.lost_something or path.n_settled != settled:
                return found
            if len(self._states) >= _MAX_REMEMBERED:
                self._states.clear()
            self._states[snapshot] = found
        self._last = snapshot, found
        return found

    def _narrowed(self, snapshot: Snapshot, names: frozenset[str]) -> Retry:
        """Try again with each hidden number in the range where episodes go on, or else exact."""
        settings = self.tracer.settings
        if names & self._ranges.keys():
            return Retry(settings.revealing(names))
        spans: list[tuple[str, Ends]] = []

        def measure(copy: Copy, step: Step) -> None:
            if not step[2] and not step[3]:
                self._snapshotter.spans = spans
                copy.read()
                self._snapshotter.spans = None

        self.after_each_step(snapshot, measure)
        ranges = {}
        for name in names:
            low = min((span[0] for each, span in spans if each == name), default=-inf)
            high = max((span[1] for each, span in spans if each == name), default=inf)
            ranges[name] = low if low > -_HUGE else -inf, high if high < _HUGE else inf
        if all(span == _ANY_VALUE for span in ranges.values()):
            return Retry(settings.revealing(names))
        return Retry(replace(settings, unknown=settings.unknown | ranges))


_HUGE = 2**60
_arrival = itemgetter(0)
