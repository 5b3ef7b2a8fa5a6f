"""Breadth-first search by replay. States are numbered in its order, which no worker can change."""

from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn

import numpy as np

from shieldc import limits, progress
from shieldc.simulator.reading import Arrival
from shieldc.sources.classes import Classes
from shieldc.sources.explore.expansion import Expander, Expansion, Variant
from shieldc.sources.explore.found import Found, Rows, Standing, Visit
from shieldc.sources.explore.growth import Growth
from shieldc.sources.explore.hidden import Advisor
from shieldc.tracing import Retry, Snapshot, alike
from shieldc_runtime.core.model import classify

ExpandAll = Callable[[list[Snapshot]], Iterator[Expansion]]

_SUSPICIOUS_VARIANTS = 32  # of one state, which suggests a counter with no end
_COMPARED_ROWS = 4  # of another search, for each of this one's. Both begin alike.
_SPOT_CHECKS = 30  # of variants that differ only in what the spec ignores


class Search:
    """Expands every variant of every state in reach, and requires that those of one state agree."""

    def __init__(self, expander: Expander, advisor: Advisor, growth: Growth) -> None:
        self._expander, self._advisor, self._growth = expander, advisor, growth
        self._reader, self._tracer = expander.reader, expander.tracer
        self.numbers: dict[str, int] = {}
        self.keys: list[str] = []
        self.labels: list[frozenset[str]] = []
        self.starts: dict[int, None] = {}
        self.first_variants: dict[int, Variant] = {}  # A state that only ends episodes has none.
        self.visits: list[Visit] = []  # every variant that was queued
        self.after_resets: dict[Visit, None] = {}  # those that a reset gave
        self.changed: set[str] = set()  # the bare names under which some step wrote
        self._sources: list[Snapshot] = []  # from which each state was first reached
        self._seen: set[tuple[int, Snapshot]] = set()
        self._n_variants = Counter[int]()
        self._spot_checked: set[int] = set()
        self._frontier: list[tuple[int, Snapshot]] = []
        self._label_sets: dict[frozenset[str], frozenset[str]] = {}
        # The outcomes of the expanded states, in the order of `_rows`.
        self._rows: dict[int, int] = {}
        self._offsets, self._targets = array("q", [0]), array("i")
        self._chances, self._signals, self._endings = array("d"), array("d"), array("b")

    def add_start(self, variant: Variant, labels: frozenset[str]) -> None:
        """Note a way in which an episode can start."""
        self.add_variant(variant, labels)
        self.starts[self.numbers[variant.key]] = None

    def add_variant(self, variant: Variant, labels: frozenset[str]) -> None:
        """Note another way to stand in a known state, which a reset has given."""
        state = self._number(variant.key, labels, variant.snapshot)
        self.after_resets[state, variant.snapshot] = None
        self.add(variant)

    def add(self, variant: Variant) -> None:
        """Queue a variant of a known state, unless it is known too."""
        state = self.numbers[variant.key]
        first = self.first_variants.get(state)
        if first is None:
            self.first_variants[state] = variant
        else:
            if variant is first or variant.truncated or variant.snapshot == first.snapshot:
                return
            if (state, variant.identity) in self._seen or variant.identity == first.identity:
                is_due = self._tracer.snapshotter.ignored and state not in self._spot_checked
                if not is_due or len(self._spot_checked) >= _SPOT_CHECKS:
                    return
                self._spot_checked.add(state)
            else:
                self._admit(state, first, variant)
        self._frontier.append((state, variant.snapshot))
        self.visits.append(self._frontier[-1])

    def _admit(self, state: int, first: Variant, variant: Variant) -> None:
        self._seen.add((state, variant.identity))
        self._n_variants[state] += 1
        names = self.hide_differences(first.identity, variant.identity)
        settings = self._tracer.settings
        if self._n_variants[state] == _SUSPICIOUS_VARIANTS:
            for name in sorted(names & settings.exact - settings.capped):
                match variant.snapshot.attributes().get(name):
                    case (_, [int(value)]) if value >= _SUSPICIOUS_VARIANTS:
                        raise Retry(settings.capping(name, value))
        if len(self._seen) > limits.HIDDEN_VARIANTS + 10 * len(self.keys):
            evidence = "it takes too many values to show that none of them matters"
            raise self._advisor.refusal(evidence, names, first.snapshot, variant.snapshot)

    def hide_differences(self, first: Snapshot, second: Snapshot) -> frozenset[str]:
        """Begin again if two variants differ in something that has yet to be hidden. Name it."""
        settings, names = self._tracer.settings, first.differences(second)
        if names - settings.exact - settings.unknown.keys():
            raise Retry(settings.hiding(names, self._tracer.read))
        return names

    def run(self, expand_all: ExpandAll) -> None:
        """Expand all that is queued, and all that it leads to."""
        with progress.stage("Exploring states") as advance:
            while self._frontier:
                self._expand(len(self._frontier), expand_all, advance)

    def run_briefly(self, expand_all: ExpandAll, runs: int) -> bool:
        """Expand what is queued, for as long as the model may be small. Tell whether that was all.

        It is not small once it has taken so many runs of a step, or has a fifth of them queued.
        """
        first, done = self._tracer.n_runs, 0
        while self._frontier:
            spent = self._tracer.n_runs - first
            if spent >= runs or 5 * spent * len(self._frontier) > runs * done:
                return False
            done += self._expand(done or 1, expand_all, lambda _: None)
        return True

    def _expand(self, count: int, expand_all: ExpandAll, advance: progress.Advance) -> int:
        visits, self._frontier = self._frontier[:count], self._frontier[count:]
        expansions = expand_all([snapshot for _, snapshot in visits])
        for (state, snapshot), expansion in zip(visits, expansions, strict=True):
            if state in self._rows:
                self._compare(state, snapshot, expansion)
            else:
                self._record(state, snapshot, expansion)
            for variant in expansion.successors:
                self.add(variant)
            self.changed |= expansion.changed
            self._growth.check(self.keys.__getitem__, len(self.keys), len(self._targets))
            advance(1)
        return len(visits)

    def judge(self, suspects: Sequence[Standing]) -> None:
        """Expand some variants, and raise for what is wrong there."""
        trial = Search(self._expander, self._advisor, self._growth)
        for key, labels, snapshot in suspects:
            trial.add_variant(Variant(key, snapshot, snapshot, False), labels)
        trial._expand(len(suspects), self._expander.expand_here, lambda _: None)

    def starting(self) -> list[Standing]:
        """List the variants that resets have given."""
        return [Standing(self.keys[s], self.labels[s], each) for s, each in self.after_resets]

    def is_live(self, key: str) -> bool:
        """Tell whether an episode can go on from the state with this key."""
        return self.numbers.get(key) in self.first_variants

    def found(self) -> Found:
        """Return the result."""
        rows = Rows(
            self._expander.moves.size,
            np.array(list(self._rows), np.int32),
            np.array(self._offsets),
            np.array(self._targets),
            np.array(self._chances),
            np.array(self._signals) if self._reader.has_signals else None,
            np.array(self._endings, bool),
        )
        labels, changed = Classes(*classify(self.labels)), frozenset(self.changed)
        starts, after_resets = list(self.starts), list(self.after_resets)
        return Found(tuple(self.keys), labels, starts, rows, after_resets, self.visits, changed)

    def agrees_with(self, found: Found) -> bool:
        """Tell whether another search has the same outcomes, wherever this one has any."""
        rows, labels, left = found.rows, found.labels, set(self._rows)
        for row, state in enumerate(rows.expanded[: _COMPARED_ROWS * len(left)].tolist()):
            own = self.numbers.get(found.keys[state])
            for action in range(rows.width) if own in left else ():
                theirs = {}
                for at in range(*rows.offsets[row * rows.width + action :][:2]):
                    target, signal = (
                        rows.targets[at],
                        0.0 if rows.signals is None else rows.signals[at],
                    )
                    label_set = labels.values[labels.codes[target]]
                    arrival = Arrival(
                        found.keys[target], label_set, bool(rows.endings[at]), float(signal)
                    )
                    theirs[arrival] = float(rows.chances[at])
                if not alike(self._outcomes(own, action), theirs):  # type: ignore[arg-type]
                    return False
        return True

    def _number(self, key: str, labels: frozenset[str], source: Snapshot) -> int:
        state = self.numbers.setdefault(key, len(self.keys))
        if state == len(self.keys):
            self.keys.append(key)
            self._sources.append(source)
            self.labels.append(self._label_sets.setdefault(labels, labels))
        elif self.labels[state] != labels:
            self._refuse_labels(state, labels, source)
        return state

    def _refuse_labels(self, state: int, labels: frozenset[str], source: Snapshot) -> NoReturn:
        key, find = self.keys[state], self._expander.snapshot_after
        snapshots = find(self._sources[state], key, self.labels[state]), find(source, key, labels)
        evidence = (
            f"{self._reader.describe_key(key)} has had the labels {sorted(self.labels[state])}, "
            f"and the labels {sorted(labels)}"
        )
        raise self._advisor.refusal(
            evidence, self._that_matter(Snapshot.differences(*snapshots)), *snapshots
        )

    def _record(self, state: int, snapshot: Snapshot, expansion: Expansion) -> None:
        self._rows[state] = len(self._offsets) - 1
        for outcomes in expansion.outcomes:
            for (key, labels, terminated, signal), chance in outcomes.items():
                self._targets.append(self._number(key, labels, snapshot))
                self._chances.append(chance)
                self._signals.append(signal)
                self._endings.append(terminated)
            self._offsets.append(len(self._targets))

    def _outcomes(self, state: int, action: int) -> dict[Arrival, float]:
        row, found = self._rows[state] + action, {}
        for at in range(self._offsets[row], self._offsets[row + 1]):
            target, ends = self._targets[at], bool(self._endings[at])
            arrival = Arrival(self.keys[target], self.labels[target], ends, self._signals[at])
            found[arrival] = self._chances[at]
        return found

    def _compare(self, state: int, snapshot: Snapshot, expansion: Expansion) -> None:
        for action, outcomes in enumerate(expansion.outcomes):
            known = self._outcomes(state, action)
            if not alike(known, outcomes):
                first, arrivals = self.first_variants[state].snapshot, [*outcomes, *known]
                worst = max(
                    arrivals,
                    key=lambda a: (
                        (a in known) != (a in outcomes),
                        abs(known.get(a, 0) - outcomes.get(a, 0)),
                    ),
                )
                evidence = (
                    f"from {self._reader.describe_key(self.keys[state])}, "
                    f"{self._expander.moves.name(action)} leads to "
                    f"{self._reader.describe(worst)} with probability {known.get(worst, 0):.6g} or "
                    f"{outcomes.get(worst, 0):.6g}"
                )
                names = self._that_matter(first.differences(snapshot))
                raise self._advisor.refusal(evidence, names, first, snapshot)

    def _that_matter(self, names: frozenset[str]) -> frozenset[str]:
        """Prefer the attributes that could not be hidden, if any are among these."""
        return names & self._tracer.settings.exact or names & self._tracer.read or names
