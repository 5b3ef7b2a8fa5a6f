"""The fast route: search with the step's traced program, which a compiled machine runs.

Replay is the judge of anything unusual. Where the machine meets what it cannot do, or two variants
of a state disagree, it gives up and names the variants at fault. Replaying those then refuses the
simulator in the usual words, or learns something, or shows that only the machine was at a loss.
"""

from ast import literal_eval
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import compress

import numpy as np

from shieldc import limits, progress
from shieldc.interpret.compiled import CannotCompile, Machine, Stopped, kernel
from shieldc.sources.explore.expansion import Expander
from shieldc.sources.explore.found import Found, Rows, Standing, Visit
from shieldc.sources.explore.growth import Growth
from shieldc.sources.explore.memory import Memory
from shieldc.sources.explore.search import Search
from shieldc.sources.explore.starts import NEGLIGIBLE
from shieldc.sources.explore.writing import CodeWriter
from shieldc.tracing import ChangesAGlobal, Retry, Root, StepTracer, Stop, Untraceable

_LOOKING = 1.3  # by which the count of further variants grows between two looks
# Tracing a path costs as much as replaying many, so most must serve many states.
_FREE_PATHS, _PATHS_AN_ACTION, _OUTCOMES_A_PATH = 300, 20, 20
_STOPS = {
    Stopped.OUT_OF_RANGE: "it divides by zero, or computes with a very large number",
    Stopped.OTHER_LABELS: "a state has several sets of labels",
    Stopped.OTHER_ROW: "a state has several sets of outcomes",
}


class GivenUp(Exception):
    """The fast route cannot go on, perhaps because of these variants."""

    def __init__(self, reason: str, suspects: Sequence[Standing] = ()) -> None:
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
        self._memory = Memory(self._machine, self._writer, self._reader)
        self._after_resets: dict[Visit, None] = {}
        self._examples: dict[int, Visit] = {}  # by the address of their frame
        self._added: set[Standing] = set()
        self._starts: dict[int, None] = {}

    def add(self, variants: Sequence[Standing], *, are_starts: bool) -> None:
        """Add variants that resets have given."""
        compared = self._reader.comparisons.keys()
        try:
            states = self._machine.write_starts([
                self._writer.start(literal_eval(key), labels.difference(compared), snapshot)
                for key, labels, snapshot in variants
            ]).tolist()  # fmt: skip
        except (CannotCompile, ValueError) as error:
            raise GivenUp(str(error)) from None
        self._after_resets |= dict.fromkeys(
            zip(states, (each.snapshot for each in variants), strict=True)
        )
        self._added.update(variants)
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
        self._growth.check(self._memory.key, count(kernel.N_STATES), 0)

    def is_live(self, key: str) -> bool:
        """Tell whether the first run has expanded the state with this key."""
        return key in self._live_keys

    @cached_property
    def _live_keys(self) -> set[str]:
        return set(compress(self._memory.keys_and_labels()[0], self._memory.are_live()))

    @property
    def changed(self) -> frozenset[str]:
        """The bare names under which some step wrote."""
        return frozenset(self._writer.changes.changed | self._replayed.changed)

    def later_starts(self, runs: int) -> list[Standing] | None:
        """List the new starts that a reset, of so many runs, can give after any episode so far.

        Return None if it needs a number that the episode has left.
        """
        frames = self._writer.changes.frames()

        def reset(root: Root) -> tuple[str, frozenset[str]]:
            return self._reader.state(root, root.env.reset()[0])

        if runs * len(frames) > limits.TRACED_RUNS:
            return None
        try:
            found = self._tracer.follow_reset(frames, reset)
        except ChangesAGlobal:
            raise
        except (Exception, Stop):
            return None
        chances = defaultdict[str, float](float)
        for chance, ((key, _), _) in found:
            chances[key] += chance
        starts = (Standing(*state, snapshot) for _, (state, snapshot) in found)
        new = [each for each in dict.fromkeys(starts) if each not in self._added]
        return [each for each in new if chances[each.key] > NEGLIGIBLE]

    def found(self) -> Found:
        """Hand over the result. The search cannot go on after that."""
        writer, visits = self._writer, self._visits()
        expanded, offsets, targets, chances, tags = self._machine.take_outcomes()
        texts, labels = self._memory.keys_and_labels()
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
                visit = self._memory.visit(position := machine.count(kernel.VARIANT))
                self._examples.setdefault(self._memory.frame_of(position), visit)
                writer.write_path(visit[1])
        except (ChangesAGlobal, MemoryError):
            raise
        except (Exception, Stop) as error:
            self._tracer.check_shared()  # A traced number in a global would mislead replay.
            raise GivenUp(_described(error), self._suspects()) from error
        return stopped

    def _check_size(self) -> None:
        count, writer = self._machine.count, self._writer
        n_states, n_outcomes = count(kernel.N_STATES), count(kernel.N_OUTCOMES)
        free_paths = _FREE_PATHS + _PATHS_AN_ACTION * self._machine.n_actions
        if writer.n_paths > free_paths + n_outcomes // _OUTCOMES_A_PATH:
            raise GivenUp(f"few of its states take the same path through `step`{writer.busiest()}")
        if n_outcomes - count(kernel.ROW_START) > limits.TRACED_RUNS:
            raise GivenUp("its draws can fall in very many ways", self._suspects())
        if count(kernel.N_FURTHER) > limits.HIDDEN_VARIANTS + 10 * n_states:
            raise GivenUp("its hidden state takes very many values")
        self._growth.check(self._memory.key, n_states, n_outcomes, writer.n_fractions)

    def _look_at(self, position: int) -> None:
        """See whether a further variant shows something to hide. Ever fewer are looked at."""
        machine, memory = self._machine, self._memory
        first = memory.first_variant(memory.record_of(position))
        self._replayed.hide_differences(memory.visit(first)[1], memory.visit(position)[1])
        machine.counters[kernel.NEXT_LOOK] = _LOOKING * machine.count(kernel.N_FURTHER) + 1

    def _suspects(self, *records: int) -> list[Standing]:
        """Return the variant that is being run, and the first of its state and of some others."""
        memory, position = self._memory, self._machine.count(kernel.VARIANT)
        firsts = map(memory.first_variant, [*records, memory.record_of(position)])
        return [memory.standing(each) for each in dict.fromkeys([*firsts, position]) if each]

    def _visits(self) -> list[Visit]:
        """List every variant. Of very many, list one for each frame."""
        count = self._machine.count
        if count(kernel.N_ROWS) + count(kernel.N_FURTHER) > limits.STARTS_BY_OPTIONS:
            return list(self._examples.values())
        return list(map(self._memory.visit, self._memory.positions()))


def _described(error: BaseException) -> str:
    if isinstance(error, Untraceable):
        return f"{error.reason}{f', at {error.place}' if error.place else ''}"
    if isinstance(error, Retry | Stop):
        return "it keeps a value that cannot be traced"
    return str(error) if isinstance(error, CannotCompile) else f"tracing it raises {error!r}"
