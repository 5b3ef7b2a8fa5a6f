"""Breadth-first search. States are numbered in its order, which no worker can change."""

from array import array
from collections import defaultdict

from shieldc import progress
from shieldc.sources.explore.simulator import Arrival, Expansion, Visit, shown
from shieldc.sources.explore.workers import ExpandAll
from shieldc_runtime import ModelError

HIDES_STATE = "Add what is missing to `explore.key_fn`; a random simulator needs a `model`."


class Search:
    """Holds the states and transitions found so far, and the states still to expand."""

    def __init__(self, n_actions: int, max_states: int) -> None:
        self.n_actions = n_actions
        self.max_states = max_states
        self.numbers: dict[str, int] = {}
        self.keys: list[str] = []
        self.labels: list[frozenset[str]] = []
        self.starts: list[int] = []
        # By row. A state that is only ever arrived at by ending has none.
        self.rows: dict[int, int] = {}
        self.targets, self.terminated, self.rewards = array("i"), array("b"), array("d")
        self._label_sets: dict[frozenset[str], frozenset[str]] = {}
        self._queued: set[int] = set()
        self._frontier: list[Visit] = []
        self._unchecked: dict[int, list[tuple[int, Arrival]]] = defaultdict(list)

    def is_new_start(self, arrival: Arrival) -> bool:
        """Number the state that a reset gave, and tell whether it has yet to be queued."""
        return self._number(arrival) not in self._queued

    def add_start(self, arrival: Arrival, snapshot: bytes) -> None:
        """Record a start state, and queue its snapshot for expansion."""
        self.starts.append(self._number(arrival))
        self._queue(self.starts[-1], snapshot, None)

    def run(self, expand_all: ExpandAll) -> None:
        """Expand the queued states, layer by layer, until no new one is found."""
        with progress.stage("Exploring states") as advance:
            while self._frontier:
                visits, self._frontier = self._frontier, []
                for visit, expansion in zip(visits, expand_all(visits), strict=True):
                    self._record(visit.state, expansion)
                    advance(1)

    def _number(self, arrival: Arrival) -> int:
        state = self.numbers.setdefault(arrival.key, len(self.keys))
        if state == len(self.keys):
            if state == self.max_states:
                raise ModelError(
                    f"there are more than {self.max_states:,} states. Raise `explore.max_states`, "
                    "or give a `key_fn` that has no counters and no continuous values. "
                    f"The last key was {shown(arrival.key)}."
                )
            self.keys.append(arrival.key)
            self.labels.append(self._label_sets.setdefault(arrival.labels, arrival.labels))
        elif self.labels[state] != arrival.labels:
            raise ModelError(labels_differ(arrival, self.labels[state]))
        return state

    def _queue(self, state: int, snapshot: bytes, action: int | None) -> None:
        if state not in self._queued:
            self._queued.add(state)
            self._frontier.append(Visit(state, self.keys[state], snapshot, action))

    def _record(self, state: int, expansion: Expansion) -> None:
        self.rows[state] = len(self.targets)
        targets = list(map(self._number, expansion.arrivals))
        self.targets.extend(targets)
        self.terminated.extend([arrival.terminated for arrival in expansion.arrivals])
        self.rewards.extend([arrival.reward for arrival in expansion.arrivals])
        for seen in self._unchecked.pop(state, ()):
            self._check(state, *seen)
        for action, (target, onward) in enumerate(zip(targets, expansion.onward, strict=True)):
            if onward is None:
                continue
            if target in self.rows:
                self._check(target, *onward)
            else:
                self._queue(target, expansion.snapshot, action)
                self._unchecked[target].append(onward)

    def _check(self, state: int, action: int, seen: Arrival) -> None:
        at = self.rows[state] + action
        target = self.targets[at]
        known = self.keys[target], self.labels[target], bool(self.terminated[at]), self.rewards[at]
        if seen != known:
            raise ModelError(
                f"the key {shown(self.keys[state])} hides state: action {action} led from it once "
                f"to {Arrival(*known)}, and once to {seen}. {HIDES_STATE}"
            )


def labels_differ(arrival: Arrival, known: frozenset[str]) -> str:
    """Return the message for a key that has been seen with two sets of labels."""
    return (
        f"the key {shown(arrival.key)} hides state: it has had the labels {sorted(known)}, "
        f"and the labels {sorted(arrival.labels)}. {HIDES_STATE}"
    )
