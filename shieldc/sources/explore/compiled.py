"""The fast route: search with the step's traced program, which a compiled machine runs.

Replay is the judge of anything unusual. Where the machine meets what it cannot do, or two variants
of a state disagree, it gives up and names the variants at fault. Replaying those then refuses the
simulator in the usual words, or learns something, or shows that only the machine was at a loss.
"""

from ast import literal_eval
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from shieldc import limits, progress
from shieldc.interpret.compiled import CannotCompile, Machine, Stopped, kernel
from shieldc.sources.classes import Classes, LabelClasses, united, unlabelled, where
from shieldc.sources.explore import keys
from shieldc.sources.explore.expansion import Expander
from shieldc.sources.explore.found import Found, Rows
from shieldc.sources.explore.growth import Growth
from shieldc.sources.explore.keys import Keys
from shieldc.sources.explore.search import Search
from shieldc.sources.explore.starts import NEGLIGIBLE
from shieldc.sources.explore.writing import CodeWriter
from shieldc.tracing import ChangesAGlobal, Root, Snapshot, StepTracer, Stop, Untraceable
from shieldc_runtime.core.records import Ints

Visit = tuple[int, Snapshot]

_BLOCK = 1 << 17  # keys
# Tracing a path costs as much as replaying many, so most must serve many states.
_FREE_PATHS, _PATHS_AN_ACTION, _OUTCOMES_A_PATH = 300, 20, 8
_STOPS = {
    Stopped.OUT_OF_RANGE: "it divides by zero, or computes with a very large number",
    Stopped.OTHER_LABELS: "a state has several sets of labels",
    Stopped.OTHER_ROW: "a state has several sets of outcomes",
}


class GivenUp(Exception):
    """The fast route cannot go on, perhaps because of these variants."""

    def __init__(
        self, reason: str, suspects: Sequence[tuple[str, frozenset[str], Snapshot]] = ()
    ) -> None:
        super().__init__(reason)
        self.reason, self.suspects = reason, suspects


class CompiledSearch:
    """Finds all that is in reach of a replayed search's starts."""

    def __init__(
        self, replayed: Search, expander: Expander, tracer: StepTracer, growth: Growth
    ) -> None:
        self._replayed, self._reader, self._growth = replayed, expander.reader, growth
        self._machine = Machine(expander.moves.size)
        self._tracer, self._writer = tracer, CodeWriter(expander, tracer, self._machine)
        self._after_resets: dict[Visit, None] = {}
        self._examples: dict[int, Visit] = {}  # by the address of their frame
        self._starts: dict[int, None] = {}

    def add(
        self, variants: Sequence[tuple[str, frozenset[str], Snapshot]], *, are_starts: bool
    ) -> None:
        """Add variants that resets have given, each with its key and its labels."""
        compared = self._reader.comparisons.keys()
        try:
            states = self._machine.write_starts([
                self._writer.start(literal_eval(key), labels.difference(compared), snapshot)
                for key, labels, snapshot in variants
            ]).tolist()  # fmt: skip
        except (CannotCompile, ValueError) as error:
            raise GivenUp(str(error)) from None
        self._after_resets |= dict.fromkeys(
            zip(states, (each[2] for each in variants), strict=True)
        )
        self._starts |= dict.fromkeys(states if are_starts else ())

    def run(self) -> None:
        """Expand all that is queued, and all that it leads to."""
        count, done = self._machine.count, 0
        with progress.stage("Exploring states") as advance:
            while (stopped := self._go_on()) != Stopped.DONE:
                if stopped in _STOPS:
                    others = [count(kernel.RECORD)] * (stopped == Stopped.OTHER_LABELS)
                    raise GivenUp(_STOPS[stopped], self._suspects(*others))
                if stopped == Stopped.FURTHER_VARIANT:
                    self._look_at(count(kernel.RECORD))
                self._check_size()
                advance(count(kernel.N_ROWS) - done)
                done = count(kernel.N_ROWS)
        self._growth.check(self._key_of, count(kernel.N_STATES), 0)

    def is_live(self, key: str) -> bool:
        """Tell whether the first run has expanded the state with this key."""
        return key in self._live_keys

    @cached_property
    def _live_keys(self) -> set[str]:
        is_live = self._machine.records[self._machine.states - kernel.FIRST_VARIANT] > 0
        return {key for key, live in zip(self._keys_and_labels()[0], is_live, strict=True) if live}

    @property
    def changed(self) -> frozenset[str]:
        """The bare names under which some step wrote."""
        return frozenset(self._writer.changes.changed | self._replayed.changed)

    def resets_afresh(self, runs: int) -> bool:
        """Tell whether a reset, which takes so many runs, gives a known start after any episode."""
        replayed, frames = self._replayed, self._writer.changes.frames()
        known = {
            ((replayed.keys[s], replayed.labels[s]), each) for s, each in replayed.after_resets
        }

        def reset(root: Root) -> tuple[str, frozenset[str]]:
            return self._reader.state(root, root.env.reset()[0])

        if runs * len(frames) > limits.TRACED_RUNS:
            return False
        try:
            found = [self._tracer.follow_reset(*each, reset) for each in frames]
        except ChangesAGlobal:
            raise
        except (Exception, Stop):  # It has needed a number that the episode left.
            return False
        return all(start in known or p < NEGLIGIBLE for starts in found for p, start in starts)

    def found(self) -> Found:
        """Hand over the result. The search cannot go on after that."""
        writer, visits = self._writer, self._visits()
        expanded, offsets, targets, chances, tags = self._machine.take_outcomes()
        texts, labels = self._keys_and_labels()
        endings, signals = map(np.array, zip(*writer.tags, strict=True))
        if (signals.astype(np.float32) == signals).all():
            signals = signals.astype(np.float32)
        rows = Rows(
            self._machine.n_actions,
            expanded,
            offsets,
            targets,
            chances,
            signals[tags] if self._reader.has_signals else None,
            endings[tags] if endings.any() else np.zeros(len(tags), bool),
        )
        found = Found(
            texts, labels, [*self._starts], rows, [*self._after_resets], visits, self.changed
        )
        if not self._replayed.agrees_with(found):
            raise GivenUp("its traced step differs from a replayed one")
        return found

    def _go_on(self) -> Stopped:
        """Run the machine, and write the path that it stops for."""
        machine, writer = self._machine, self._writer
        try:
            stopped = machine.run()
            if stopped == Stopped.AT_A_BRANCH:
                visit = self._variant_at(position := machine.count(kernel.VARIANT))
                self._examples.setdefault(machine.queue.item(position + 1), visit)
                writer.write_path(visit[1])
        except (ChangesAGlobal, MemoryError):
            raise
        except (Exception, Stop) as error:
            self._tracer.check_shared()  # A traced number in a global would mislead replay.
            raise GivenUp(_described(error), self._suspects()) from error
        return stopped

    def _check_size(self) -> None:
        count, n_paths = self._machine.count, self._writer.n_paths
        n_states, n_outcomes = count(kernel.N_STATES), count(kernel.N_OUTCOMES)
        if (
            n_paths
            > _FREE_PATHS
            + _PATHS_AN_ACTION * self._machine.n_actions
            + n_outcomes // _OUTCOMES_A_PATH
        ):
            raise GivenUp("few of its states take the same path through `step`")
        if n_outcomes - count(kernel.ROW_START) > limits.TRACED_RUNS:
            raise GivenUp("its draws can fall in very many ways", self._suspects())
        if count(kernel.N_FURTHER) > limits.HIDDEN_VARIANTS + 10 * n_states:
            raise GivenUp("its hidden state takes very many values")
        self._growth.check(self._key_of, n_states, n_outcomes, self._writer.n_fractions)

    def _look_at(self, position: int) -> None:
        """See whether a further variant shows something to hide. Ever fewer are looked at."""
        machine = self._machine
        first = machine.records.item(machine.queue.item(position) - kernel.FIRST_VARIANT)
        self._replayed.hide_differences(self._variant_at(first)[1], self._variant_at(position)[1])
        machine.counters[kernel.NEXT_LOOK] = 1.3 * machine.count(kernel.N_FURTHER) + 1

    def _suspects(self, *records: int) -> list[tuple[str, frozenset[str], Snapshot]]:
        """Return the variant that is being run, and the first of its state and of some others."""
        machine, position = self._machine, self._machine.count(kernel.VARIANT)
        own = machine.queue.item(position)
        firsts = [machine.records.item(each - kernel.FIRST_VARIANT) for each in (*records, own)]
        visits = map(self._variant_at, filter(None, dict.fromkeys([*firsts, position])))
        return [(*self._key_and_labels(state), snapshot) for state, snapshot in visits]

    def _variant_at(self, position: int) -> Visit:
        queue = self._machine.queue
        words = queue[position + 1 :][: self._writer.size_of(queue.item(position + 1))].tolist()
        state = self._machine.records.item(queue.item(position) - kernel.VALUE) - 1
        return state, self._writer.snapshot_of(words)

    def _visits(self) -> list[Visit]:
        """List every variant. Of very many, list one for each frame."""
        count = self._machine.count
        if count(kernel.N_ROWS) + count(kernel.N_FURTHER) > limits.STARTS_BY_OPTIONS:
            return list(self._examples.values())
        return list(map(self._variant_at, self._positions()))

    def _positions(self) -> Iterator[int]:
        position, queue = 1, self._machine.queue
        while position < self._machine.count(kernel.QUEUE_END):
            yield position
            position += 1 + self._writer.size_of(queue.item(position + 1))

    def _key_of(self, state: int) -> str:
        machine, record = self._machine, self._machine.states.item(state)
        layout = self._writer.layouts[machine.records.item(record)]
        words = (machine.records.item(at) for at in range(record + 1, len(machine.records)))
        return ascii(keys.filled(layout, map(machine.words.value_of, words)))

    def _key_and_labels(self, state: int) -> tuple[str, frozenset[str]]:
        (text,), labels = self._keys_and_labels(slice(state, state + 1))
        return text, labels.values[labels.codes[0]]

    def _keys_and_labels(self, states: slice = slice(None)) -> tuple[tuple[str, ...], LabelClasses]:
        machine, writer = self._machine, self._writer
        records, texts = machine.states[states], list[str]()
        compared = np.zeros((len(self._reader.comparisons), len(records)), bool)
        for start in range(0, len(records), _BLOCK):
            block = records[start : start + _BLOCK]
            kinds, found = machine.records[block], np.empty(len(block), object)
            for kind, layout in writer.layouts.items():
                if len(own := np.flatnonzero(kinds == kind)):
                    some = Keys.read(layout, machine.records, block[own], machine.words)
                    found[own] = some.texts()
                    for row, holds in zip(compared, some.compared(self._reader), strict=True):
                        row[start + own] = holds
            texts += found.tolist()
        codes: Ints = machine.records[records - kernel.LABELS]
        given = Classes(
            codes.astype(np.min_scalar_type(len(writer.label_sets))), [*writer.label_sets]
        )
        of_comparisons = map(where, self._reader.comparisons, compared)
        return tuple(texts), united([unlabelled(len(records)), given, *of_comparisons])


def _described(error: BaseException) -> str:
    if isinstance(error, Untraceable):
        return f"{error.reason}{f', at {error.place}' if error.place else ''}"
    return str(error) if isinstance(error, CannotCompile) else f"tracing it raises {error!r}"
